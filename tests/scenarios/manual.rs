//! Runs the manual's examples.
//!
//! A block with `title="name"` is a file, as is one with only `"name"`, which rustdoc accepts. In a `console` block,
//! each `$ tickgraph` command runs among the files so far, and prints the lines under it, where `...` stands for any
//! text. A scenario that no command names must pass.

use crate::sandbox::*;

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/docs/{name}.md")).unwrap()
}

fn follow(name: &str) {
    let (page, sandbox) = (page(name), Sandbox::new());
    let blocks: Vec<_> = page.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect();
    assert!(!blocks.is_empty());
    for &(info, body) in &blocks {
        if let Some(file) = info.split('"').nth(1) {
            sandbox.write(file, format!("{body}\n"));
            let is_named = blocks.iter().any(|&(info, body)| info == "console" && body.contains(file));
            if info.starts_with("toml") && !is_named && file != "Cargo.toml" {
                sandbox.tickgraph(&["run", file, "--validate"]).passes();
            }
        } else if info == "console" {
            format!("\n{body}").split("\n$ tickgraph ").skip(1).for_each(|example| type_in(&sandbox, example));
        } else {
            assert_ne!(info, "toml", "give this example a title, so that it is run:\n{body}");
        }
    }
}

fn type_in(sandbox: &Sandbox, example: &str) {
    let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
    let mut args: Vec<_> = command.split(' ').collect();
    args.extend((args[0] == "run").then_some("--validate"));
    let output = sandbox.tickgraph(&args);
    let has_line = |start| shown.lines().any(|line| line.starts_with(start));
    let output = output.exits(if has_line("failed:") { 1 } else { 2 * i32::from(has_line("error:")) });
    let printed = output.stdout + &output.stderr;
    let mut rest = printed.as_str();
    for piece in shown.split("...").map(str::trim) {
        rest = rest.split_once(piece).unwrap_or_else(|| panic!("`{command}` did not print {piece:?}:\n{printed}")).1;
    }
}

#[test]
fn the_tutorial_works() {
    follow("scenario-tutorial");
}

#[test]
fn the_reference_works() {
    follow("scenarios");
}

#[test]
fn the_output_page_works() {
    follow("output");
}

#[test]
fn the_command_line_page_works() {
    follow("command-line");
}

#[test]
fn the_sweeps_page_works_and_has_every_option() {
    follow("sweeps");
    has_every_option("sweeps", "sweep");
}

#[test]
fn the_languages_page_works() {
    follow("languages");
}

#[test]
fn the_testing_page_works() {
    follow("testing");
}

#[test]
fn the_operators_page_works() {
    follow("operators");
}

#[test]
fn the_tuning_page_works_and_has_every_option() {
    follow("tuning");
    has_every_option("tuning", "tune");
}

#[test]
fn the_reference_has_every_key() {
    let (reference, schema) = (page("scenarios"), Sandbox::new().tickgraph(&["schema"]).passes().json());
    let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    for key in tables.filter_map(|table| table["properties"].as_object()).flat_map(|keys| keys.keys()) {
        assert!(reference.contains(&format!("`{key}`")) || reference.contains(&format!("{key} = ")), "{key}");
    }
}

#[test]
fn the_command_line_page_has_every_option() {
    for command in ["run", "test", "check", "plan", "devices"] {
        has_every_option("command-line", command);
    }
}

fn has_every_option(name: &str, command: &str) {
    let help = Sandbox::new().tickgraph(&[command, "--help"]).passes().stdout;
    let options = help.split_whitespace().filter(|word| word.starts_with("--")).map(|word| word.trim_end_matches('.'));
    contains_all(&(page(name) + &page("command-line")), &options.collect::<Vec<_>>());
}
