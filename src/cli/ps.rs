//! `fusee ps`.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use fusee::platform::jvm::{Jvm, JvmListing};
use fusee::protocol::control::EndpointStatus;
use serde_json::{Value, json};

use crate::client::endpoint::Endpoint;
use crate::client::sanitize_line;

/// List this user's JVMs and their endpoints; as root, every user's
#[derive(clap::Args)]
pub struct Ps {
    /// Print a JSON array instead of a table
    #[arg(long)]
    json: bool,
}

impl Ps {
    pub fn run(self) -> Result<()> {
        let JvmListing { jvms, inaccessible_pids } = Jvm::list()?;
        let jvms: Vec<_> = jvms.into_iter().map(Arc::new).collect();
        match self.json {
            true => {
                writeln!(io::stdout(), "{:#}", Value::from_iter(jvms.iter().map(build_json_row)))?
            }
            false => print_table(&jvms)?,
        }
        if !inaccessible_pids.is_empty() {
            let pids: Vec<_> = inaccessible_pids.iter().map(u32::to_string).collect();
            eprintln!(
                "fusee: left out java processes that this user may not inspect: {}. \
                 Run `fusee ps` as their user, or as root",
                pids.join(", ")
            );
        }
        Ok(())
    }
}

fn build_json_row(jvm: &Arc<Jvm>) -> Value {
    let endpoint =
        Endpoint::find(jvm).map(|found| EndpointStatus { url: found.get_url(), ..found.status });
    json!({
        "pid": jvm.pid,
        "uid": jvm.user_id,
        "main": jvm.command.get_main(),
        "folder": jvm.working_directory.to_string_lossy(),
        "endpoint": endpoint,
    })
}

fn print_table(jvms: &[Arc<Jvm>]) -> io::Result<()> {
    let mut rows = vec![["PID", "ENDPOINT", "MAIN", "UID", "DIRECTORY"].map(String::from)];
    rows.extend(jvms.iter().map(|jvm| {
        let url = Endpoint::find(jvm).map_or("-".into(), |endpoint| endpoint.get_url());
        let main = format!("{:.200}", jvm.command.get_main());
        let directory = jvm.working_directory.display().to_string();
        [jvm.pid.to_string(), url, main, jvm.user_id.to_string(), directory]
            .map(|cell| sanitize_line(&cell))
    }));
    let [pid_width, url_width, main_width, user_width] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max)
    });
    let mut stdout = io::stdout().lock();
    for [pid, url, main, user, directory] in &rows {
        writeln!(
            stdout,
            "{pid:pid_width$}  {url:url_width$}  {main:main_width$}  {user:user_width$}  {directory}"
        )?;
    }
    Ok(())
}
