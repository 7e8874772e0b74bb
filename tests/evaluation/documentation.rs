//! Runs the examples in the docs: each form that is followed by `;; => value`.

use crate::support::Host;

async fn run_examples(page: &str) {
    let host = Host::start().await;
    let client = host.connect_client().await;
    let mut examples = 0;
    for block in page.split("```clojure\n").skip(1).filter_map(|rest| rest.split("```").next()) {
        let mut code = String::new();
        for line in block.lines() {
            match line.strip_prefix(";; => ") {
                Some(expected) => {
                    assert_eq!(client.eval_value(&std::mem::take(&mut code)).await, expected)
                }
                None => code.extend([line, "\n"]),
            }
        }
        assert_eq!(code.trim(), "", "an example shows no value");
        examples += 1;
    }
    assert!(examples > 0);
}

#[tokio::test]
async fn the_page_on_guards_is_true() {
    run_examples(include_str!("../../docs/reference/guards.md")).await;
}

#[tokio::test]
async fn the_page_on_tasks_is_true() {
    run_examples(include_str!("../../docs/usage/tasks.md")).await;
}

#[tokio::test]
async fn the_page_on_stopping_is_true() {
    run_examples(include_str!("../../docs/usage/cancelling.md")).await;
}
