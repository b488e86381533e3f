//! Tells the binary where a shared shaderc is, so that it runs from anywhere with no variable set.

use std::{
    env::{self, consts},
    path::{Path, PathBuf},
};

/// The Python package's native module runs this too.
pub fn main() {
    // No variable is watched: shaderc-sys keeps its first choice when they change, and this must stay in step with it.
    println!("cargo::rerun-if-changed=build.rs");

    let from_sdk = || Some(Path::new(&env::var_os("VULKAN_SDK")?).join("lib"));
    let dir = env::var_os("SHADERC_LIB_DIR").map(PathBuf::from).or_else(from_sdk);
    let Some(dir) = dir.and_then(|dir| dir.canonicalize().ok()) else { return };

    let holds = |name| dir.join(format!("lib{name}{}", consts::DLL_SUFFIX)).exists();
    if env::var_os("CARGO_CFG_UNIX").is_some() && (holds("shaderc") || holds("shaderc_shared")) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", dir.display());
    }
}
