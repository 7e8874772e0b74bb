use std::fs;

use expect_test::expect_file;

use crate::support::{Host, assert_contains, assert_lacks};
use crate::{assert_value, get_output, get_repository_path};

/// The value of each recipe of the manual, in order.
const RECIPE_VALUES: [&str; 7] =
    [":too-slow", "false", "[0 1 4 9 16 25 36 49]", "/job", "1", "(1 2 3)", "288"];

#[tokio::test]
async fn the_manual_is_short_and_complete_and_its_recipes_run() {
    let host = Host::start().await;
    let client = &host.connect_client().await;

    let manual = get_output(client, "(__r/manual)").await;
    assert!(manual.chars().count() < 10_000, "{} characters", manual.chars().count());
    let functions = client.eval_value("(keys (ns-publics 'fusee.api))").await;
    for function in functions.trim_matches(['(', ')']).split(' ').filter(|it| *it != "manual") {
        assert_contains(&manual, &format!("\n({function}"));
    }
    assert_contains(&manual, " qfor ");
    // Every function is listed under a symptom, and the host's stdout receives none of it.
    assert_lacks(&manual, "Other functions");
    assert_contains(&get_output(client, "(__r/vars \"no-such-name\")").await, ";; no loaded var");
    assert_value(client, "(count (re-seq #\"live JVM\" (with-out-str (__r/manual))))", "1").await;
    assert_eq!(host.read_stdout(), "");

    let recipes: Vec<_> =
        manual.split("\n;; ").skip(1).map(|it| it.split_once('\n').unwrap().1).collect();
    assert_eq!(recipes.len(), RECIPE_VALUES.len());
    for (recipe, expected) in recipes.into_iter().zip(RECIPE_VALUES) {
        let actual = client.eval_value(recipe).await;
        assert!(actual.ends_with(expected), "{recipe} returned {actual}");
    }
    assert_value(client, "@job", ":done").await;
}

#[tokio::test]
async fn the_reference_matches_the_docstrings() {
    let host = Host::start().await;
    let client = &host.connect_client().await;
    let generator = fs::read_to_string(get_repository_path("tests/toolkit/reference.clj")).unwrap();
    expect_file![get_repository_path("docs/reference/api.md")]
        .assert_eq(&get_output(client, &generator).await);
    assert_lacks(&host.read_stderr(), "warning");
}
