//! Completes the linking of a shaderc that shaderc-sys found on the machine.
//!
//! shaderc built from source holds the SPIR-V validator and needs nothing from here. A shared shaderc keeps the
//! validator in SPIRV-Tools, and may lie where the dynamic loader does not look.

use std::{
    env::{self, consts},
    path::{Path, PathBuf},
};

/// Where Homebrew links its libraries, on Apple's processors and on Intel's.
const HOMEBREW: [&str; 2] = ["/opt/homebrew/lib", "/usr/local/lib"];

fn main() {
    // No variable is watched: shaderc-sys keeps its first choice when they change, and this must stay in step with it.
    // Cargo runs this again whenever it runs that crate's script.
    println!("cargo::rerun-if-changed=build.rs");

    let Some(library) = search_dir().as_deref().and_then(find_shaderc) else {
        println!("cargo::rustc-env=TICKGRAPH_SHADERC=source");
        return;
    };
    // Part of the key of cached SPIR-V, since shaderc does not tell its version.
    let size = library.metadata().map_or(0, |metadata| metadata.len());
    println!("cargo::rustc-env=TICKGRAPH_SHADERC={} {size}", library.display());

    let Some(dir) = library.parent() else { return };
    if library.to_string_lossy().ends_with(consts::DLL_SUFFIX) {
        replace_broken_debian_library(dir);
        link_validator(dir);
        add_rpath(dir);
    }
}

/// The directory that shaderc-sys looks in.
fn search_dir() -> Option<PathBuf> {
    let from_system = || {
        let multiarch = format!("/usr/lib/{}-linux-gnu", env::var("CARGO_CFG_TARGET_ARCH").ok()?);
        let candidates = match env::var("CARGO_CFG_TARGET_OS").ok()?.as_str() {
            "linux" => vec![multiarch.as_str(), "/usr/lib64", "/usr/lib"],
            "macos" => vec!["/usr/local/lib"],
            _ => vec![],
        };
        candidates.into_iter().map(PathBuf::from).find(|dir| dir.exists())
    };
    let from_sdk = || Some(Path::new(&env::var_os("VULKAN_SDK")?).join("lib"));
    let dir = env::var_os("SHADERC_LIB_DIR").map(PathBuf::from).or_else(from_sdk);
    dir.or_else(|| from_pkg_config("shaderc")).or_else(from_system)?.canonicalize().ok()
}

/// The library that shaderc-sys takes from `dir`.
fn find_shaderc(dir: &Path) -> Option<PathBuf> {
    let names =
        [shared("shaderc"), shared("shaderc_shared"), archive("shaderc_combined"), "shaderc_combined.lib".into()];
    names.iter().map(|name| dir.join(name)).find(|path| path.exists())
}

/// Debian 12's shared shaderc holds only half of glslang, and crashes if given the rest. Its archives work, and when
/// they define every symbol the linker drops the shared library.
fn replace_broken_debian_library(dir: &Path) {
    let parts =
        ["SPIRV", "glslang", "MachineIndependent", "GenericCodeGen", "OGLCompiler", "OSDependent", "SPIRV-Tools-opt"];
    if parts.iter().chain(&["shaderc_combined"]).all(|name| dir.join(archive(name)).exists()) {
        println!("cargo::rustc-link-search=native={}", dir.display());
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=shaderc_combined");
        for name in parts {
            println!("cargo::rustc-link-lib=static:-bundle={name}");
        }
    }
}

/// Homebrew keeps each package in a directory of its own, so SPIRV-Tools need not lie beside shaderc.
fn link_validator(beside: &Path) {
    let names = ["SPIRV-Tools", "SPIRV-Tools-shared"];
    let elsewhere = names.into_iter().filter_map(from_pkg_config).chain(HOMEBREW.map(PathBuf::from));
    for dir in std::iter::once(beside.to_owned()).chain(elsewhere) {
        let library = match names.into_iter().find(|name| dir.join(shared(name)).exists()) {
            Some(name) => format!("dylib={name}"),
            None if dir.join(archive("SPIRV-Tools")).exists() => "static:-bundle=SPIRV-Tools".to_owned(),
            None => continue,
        };
        println!("cargo::rustc-link-search=native={}", dir.display());
        println!("cargo::rustc-link-lib={library}");
        return add_rpath(&dir);
    }
    println!(
        "cargo::error=found shaderc in {}, but no SPIRV-Tools there or through pkg-config. Install it (with Homebrew: \
         `brew install spirv-tools`), or set SHADERC_LIB_DIR to an empty directory to build both from source",
        beside.display()
    );
}

fn from_pkg_config(name: &str) -> Option<PathBuf> {
    let library = pkg_config::Config::new().cargo_metadata(false).env_metadata(false).probe(name).ok()?;
    library.link_paths.into_iter().next()
}

fn add_rpath(dir: &Path) {
    if env::var_os("CARGO_CFG_UNIX").is_some() && !dir.starts_with("/usr/lib") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", dir.display());
    }
}

fn shared(name: &str) -> String {
    format!("{}{name}{}", consts::DLL_PREFIX, consts::DLL_SUFFIX)
}

fn archive(name: &str) -> String {
    format!("lib{name}.a")
}
