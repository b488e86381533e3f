//! Gives the native module the binary's rpath, so that a local build finds a shared shaderc with no variable set.

#[path = "../build.rs"]
mod binary;

fn main() {
    binary::main();
}
