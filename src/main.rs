//! The `tickgraph` command.

fn main() -> std::process::ExitCode {
    tickgraph::command_line()
}
