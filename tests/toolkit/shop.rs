//! Evaluates each block of docs/usage/walkthrough.md in the running example.

use std::fs;
use std::process::Command;

use crate::get_repository_path;
use crate::support::{Client, Launch, assert_contains, get_java_path};
use crate::watching::depot::{compile_namespace, run};

const START_SHOP: &str = "(require 'shop.main) (shop.main/open! 0)";

/// Checks that the section takes at most four evals and 4,000 characters of results, which contain `evidence`.
async fn follow_section(client: &Client, heading: &str, evidence: &[&str]) {
    let page = fs::read_to_string(get_repository_path("docs/usage/walkthrough.md")).unwrap();
    let section = page.split("\n### ").find(|section| section.starts_with(heading)).unwrap();
    let blocks =
        section.split("```clojure\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let blocks: Vec<_> = blocks.collect();
    let mut results = String::new();
    for code in &blocks {
        let result = client.eval(code).await;
        assert_eq!(result.get_status(), "done", "{code}\n{}", result.text);
        results += &result.text;
    }
    let character_count = results.chars().count();
    println!("{heading}: {} evals, {character_count} characters\n{results}\n", blocks.len());
    assert!(
        blocks.len() <= 4 && character_count <= 4000,
        "{heading}: {character_count} characters"
    );
    evidence.iter().for_each(|expected| assert_contains(&results, expected));
}

#[tokio::test]
async fn a_swallowed_exception_is_found_and_fixed_in_a_directly_linked_jar() {
    let classes = compile_namespace(&get_repository_path("examples/shop/src"), "shop.main");
    let jar = classes.with_extension("shop.jar");
    let mut command = Command::new(get_java_path().with_file_name("jar"));
    run(command.arg("cf").arg(&jar).arg("-C").arg(&classes).arg("."));
    let host = Launch::new().classpath(&jar).before(START_SHOP).start().await;
    let evidence = [
        ":discount 0,",
        "Text '2099-11-1' could not be parsed",
        "[shop.vouchers/parse-date [\"2099-11-1\"]]",
        "{:before 0, :after 1000, :same? false}",
        "directly linked callers get the new definition",
        ":discount 1000,",
        ":sym shop.vouchers/parse-date, :kind :redefined",
    ];
    follow_section(&host.connect_client().await, "A voucher gives no discount", &evidence).await;
}

#[tokio::test]
async fn each_other_fault_is_found_in_four_evals() {
    let launch = Launch::new()
        .classpath(get_repository_path("examples/shop/src"))
        .classpath(get_repository_path("examples/shop/test"));
    let host = launch.before(START_SHOP).start().await;
    let client = &host.connect_client().await;
    client.wait_until("(boolean (some :owner (__r/threads)))").await;

    let evidence = [":owner \"back-office\"", "shop.stock/reserve!", "(.take "];
    follow_section(client, "Checkout hangs", &evidence).await;
    let evidence = ["{:code \"honey\", :quantity 1, :price 650}", ":value 2150", "(into #{}"];
    follow_section(client, "A quote is too low", &evidence).await;
    let evidence = [":sym shop.search/edit-distance", "(inc (edit-distance from (subs to 1)))"];
    follow_section(client, "Search is slow", &evidence).await;
    let evidence =
        [":class shop.visits.Visit", ":key {:is uuid?}", "(:id request)", "(random-uuid)"];
    follow_section(client, "Memory grows", &evidence).await;
    let evidence = [":fail 1", "(= 0 (shipping/fee 5000))", "(> total free-from)"];
    follow_section(client, "A test fails", &evidence).await;
}
