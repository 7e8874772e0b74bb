//! Where the code for `fusee eval` comes from.

use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};

#[derive(clap::Args)]
pub struct Source {
    /// The code, or the path of a .clj file; without it, or with -, the code is read from stdin
    #[arg(value_name = "CODE", allow_negative_numbers = true, value_hint = clap::ValueHint::FilePath)]
    code: Option<String>,
    /// Read the code from this file, whatever its name
    #[arg(long, short, conflicts_with = "code")]
    file: Option<PathBuf>,
}

pub struct Code {
    pub text: String,
    /// The name to compile it with, if it was read from a file.
    pub file_name: Option<String>,
}

impl Source {
    pub fn read(self) -> Result<Code> {
        match (self.code, self.file) {
            (_, Some(file)) => read_file(&file),
            (Some(code), _) if is_file_path(&code) => read_file(Path::new(&code)),
            (Some(code), _) if code != "-" => Ok(Code { text: code, file_name: None }),
            (None, _) if io::stdin().is_terminal() => {
                bail!("give the code, a file, or - to type it: fusee eval '(+ 1 2)'")
            }
            _ => {
                let mut bytes = Vec::new();
                io::stdin().read_to_end(&mut bytes).context("cannot read stdin")?;
                Ok(Code { text: decode_source(&bytes, "stdin")?, file_name: None })
            }
        }
    }
}

/// Decided by the spelling, so that no file can shadow a symbol such as `app.db/users`.
fn is_file_path(text: &str) -> bool {
    let has_extension = [".clj", ".cljc"].iter().any(|end| text.to_lowercase().ends_with(end));
    let is_rooted = text != "/" && ["/", "./", "../"].iter().any(|start| text.starts_with(start));
    (has_extension || is_rooted)
        && (!text.contains(['(', '[', '{', ';']) || Path::new(text).exists())
}

fn read_file(file: &Path) -> Result<Code> {
    let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let text = decode_source(&bytes, &file.to_string_lossy())?;
    Ok(Code { text, file_name: Some(get_relative_name(file)?) })
}

/// In the JVM, an absolute path names a file that `load-file` read, in the JVM's own file system.
fn get_relative_name(file: &Path) -> Result<String> {
    let relative_path = match file.is_absolute() {
        true => file.strip_prefix(env::current_dir()?).ok().or(file.file_name().map(Path::new)),
        false => file.strip_prefix(".").ok(),
    };
    Ok(relative_path.unwrap_or(file).to_string_lossy().into_owned())
}

fn decode_source(bytes: &[u8], origin: &str) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let line = text.lines().take_while(|line| !line.contains('\u{FFFD}')).count() + 1;
        bail!("line {line} of {origin} is not UTF-8, so nothing was run. Save it as UTF-8");
    }
    Ok(text.into_owned())
}
