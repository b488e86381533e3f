//! The scenarios that teach, each as a test case.

fn main() -> std::process::ExitCode {
    tickgraph::test_scenarios("scenarios")
}
