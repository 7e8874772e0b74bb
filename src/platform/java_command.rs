//! Interprets the command line and environment of a running JVM.

const OPTIONS_WITH_VALUE: [&str; 11] = [
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--add-modules",
    "--add-opens",
    "--add-exports",
    "--add-reads",
    "--patch-module",
    "--enable-native-access",
];
const CLASSPATH_OPTIONS: [&str; 4] = ["-cp", "-classpath", "--class-path", "-jar"];
const OPTION_FILE_PREFIXES: [&str; 2] = ["@", "-XX:VMOptionsFile="];
/// An argument file may name one options file, and neither may nest further.
const MAX_OPTION_FILE_DEPTH: usize = 2;

pub struct JavaCommand {
    arguments: Vec<String>,
    environment: Vec<String>,
}

impl JavaCommand {
    /// `environment` holds `NAME=value` entries.
    pub(super) fn new(arguments: Vec<String>, environment: Vec<String>) -> Self {
        Self { arguments, environment }
    }

    pub(super) fn get_variable(&self, name: &str) -> Option<&str> {
        self.environment.iter().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    /// Returns the jar, class or namespace that the command runs. It omits the application's
    /// arguments, which may hold secrets.
    pub fn get_main(&self) -> &str {
        match self.split_at_main().1 {
            [] => self.arguments.first().map_or("", String::as_str),
            [main, rest @ ..] if main == "clojure.main" => {
                let is_main_option = |word: &&String| ["-m", "--main"].contains(&word.as_str());
                rest.iter().skip_while(|word| !is_main_option(word)).nth(1).unwrap_or(main)
            }
            [main, ..] => main,
        }
    }

    pub fn runs_clojure_main(&self) -> bool {
        self.split_at_main().1.first().is_some_and(|main| main == "clojure.main")
    }

    pub fn has_option(&self, option: &str) -> bool {
        self.split_at_main().0.iter().any(|given| given == option)
    }

    /// Lists the entries of the class path, or the jar that the command runs.
    pub fn list_classpath(&self) -> impl Iterator<Item = &str> {
        let pairs = self.arguments.windows(2).take(self.split_at_main().0.len());
        let mut options = pairs.filter(|pair| CLASSPATH_OPTIONS.contains(&pair[0].as_str()));
        let classpath = options.next_back().map(|pair| pair[1].as_str());
        classpath
            .or_else(|| self.get_variable("CLASSPATH"))
            .into_iter()
            .flat_map(|path| path.split(':'))
    }

    /// Whether the last `-XX:+flag` or `-XX:-flag` enables `flag`. `read_file` returns the content
    /// of an argument file, if that still exists.
    pub(super) fn enables_flag(
        &self,
        flag: &str,
        read_file: &dyn Fn(&str) -> Option<String>,
    ) -> bool {
        let split_variable = |name| self.get_variable(name).unwrap_or_default().split_whitespace();
        let options = split_variable("JAVA_TOOL_OPTIONS")
            .chain(split_variable("JDK_JAVA_OPTIONS"))
            .chain(self.split_at_main().0.iter().map(String::as_str))
            .chain(split_variable("_JAVA_OPTIONS"));
        let settings = options.filter_map(|option| find_setting(option, flag, read_file, 0));
        settings.last().unwrap_or(false)
    }

    /// Splits the arguments before the main class or jar.
    fn split_at_main(&self) -> (&[String], &[String]) {
        let mut index = 1;
        while let Some(word) = self.arguments.get(index).filter(|word| word.starts_with(['-', '@']))
        {
            index += if OPTIONS_WITH_VALUE.contains(&word.as_str()) { 2 } else { 1 };
        }
        self.arguments.split_at(index.min(self.arguments.len()))
    }
}

fn find_setting(
    option: &str,
    flag: &str,
    read_file: &dyn Fn(&str) -> Option<String>,
    depth: usize,
) -> Option<bool> {
    let option = option.trim_matches(['"', '\'']);
    let Some(path) = OPTION_FILE_PREFIXES.iter().find_map(|prefix| option.strip_prefix(prefix))
    else {
        return Some(option.strip_prefix("-XX:")?.strip_suffix(flag)? == "+");
    };
    let content = (depth < MAX_OPTION_FILE_DEPTH).then(|| read_file(path))??;
    let lines = content.lines().filter_map(|line| line.split('#').next());
    let mut options = lines.flat_map(str::split_whitespace).rev();
    options.find_map(|option| find_setting(option, flag, read_file, depth + 1))
}

#[cfg(test)]
mod tests {
    use super::JavaCommand;

    fn parse(arguments: &str, environment: &str) -> JavaCommand {
        JavaCommand::new(arguments.split(' ').map(String::from).collect(), vec![environment.into()])
    }

    #[test]
    fn main_and_classpath_exclude_application_arguments() {
        for (arguments, expected_main, expected_classpath) in [
            ("java -Xmx1g -Dpassword=x -jar app.jar --token y", "app.jar", "app.jar"),
            ("java -cp a:b --add-opens x/y=z clojure.main -m app.web -cp c", "app.web", "a b"),
            ("java -classpath a clojure.main -i form.clj", "clojure.main", "a"),
            ("java @arguments", "java", "variable"),
            ("java -cp", "java", "variable"),
        ] {
            let command = parse(arguments, "CLASSPATH=variable");
            assert_eq!(command.get_main(), expected_main);
            assert_eq!(Vec::from_iter(command.list_classpath()).join(" "), expected_classpath);
        }
    }

    #[test]
    fn last_setting_of_a_flag_applies() {
        let read_file = |path: &str| match path {
            "enabled" => Some("-Xmx1g\r\n\"-XX:+Flag\"\r\n".to_owned()),
            "commented" => Some("# -XX:+Flag".to_owned()),
            "nested" => Some("-XX:VMOptionsFile=enabled".to_owned()),
            "cyclic" => Some("@cyclic".to_owned()),
            _ => None,
        };
        for (arguments, environment, expected) in [
            ("java @enabled App", "", true),
            ("java @nested App", "", true),
            ("java @enabled -XX:-Flag App", "", false),
            ("java @commented @cyclic @missing App", "", false),
            ("java App -XX:+Flag", "", false),
            ("java App", "JDK_JAVA_OPTIONS=-Xss1m @enabled", true),
            ("java -XX:+Flag App", "_JAVA_OPTIONS=-XX:-Flag", false),
        ] {
            let is_enabled = parse(arguments, environment).enables_flag("Flag", &read_file);
            assert_eq!(is_enabled, expected, "{arguments} with {environment:?}");
        }
    }
}
