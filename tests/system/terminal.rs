//! `fusee eval` on a terminal.

use crate::support::{Launch, assert_contains};
use crate::workspace::{FUSEE, RunCommand, Workspace};

#[tokio::test]
async fn a_terminal_gets_colour_and_a_clock() {
    let workspace = Workspace::new();
    let host = Launch::new().before("(def latch (promise))").start().await;
    // util-linux's `script` provides the terminal.
    let mut terminal = workspace.build_command("script");
    terminal.args(["-qefc", r#""$FUSEE" eval '@user/latch (/ 1 0)'"#, "/dev/null"]);
    terminal
        .env("FUSEE", FUSEE)
        .env("FUSEE_URL", &host.url)
        .env("TERM", "xterm")
        .env_remove("NO_COLOR");
    let mut terminal = terminal.start();
    let shows_clock = async || terminal.read_stdout().contains(";; running for ").then_some(());
    crate::support::wait_until("the clock shows", shows_clock).await;
    host.connect_client().await.eval_value("(deliver user/latch true) nil").await;
    assert_eq!(terminal.wait_for_exit().await.code(), Some(1));
    assert_contains(&terminal.read_stdout(), "\r\x1b[K\x1b[31m");
}
