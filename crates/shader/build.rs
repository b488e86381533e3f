//! Completes the linking of a shaderc that shaderc-sys found on the machine.
//!
//! shaderc built from source holds the SPIR-V validator and needs nothing from here. A shared shaderc keeps the
//! validator in SPIRV-Tools beside it, and may lie where the dynamic loader does not look.

use std::{
    env::{self, consts},
    path::{Path, PathBuf},
};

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
        if env::var_os("CARGO_CFG_UNIX").is_some() && !dir.starts_with("/usr/lib") {
            println!("cargo::rustc-link-arg=-Wl,-rpath,{}", dir.display());
        }
    }
}

/// The directory that shaderc-sys looks in.
fn search_dir() -> Option<PathBuf> {
    let from_pkg_config = || {
        let library = pkg_config::Config::new().cargo_metadata(false).env_metadata(false).probe("shaderc").ok()?;
        library.link_paths.into_iter().next()
    };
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
    dir.or_else(from_pkg_config).or_else(from_system)?.canonicalize().ok()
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

fn link_validator(dir: &Path) {
    if let Some(name) = ["SPIRV-Tools", "SPIRV-Tools-shared"].into_iter().find(|name| dir.join(shared(name)).exists()) {
        println!("cargo::rustc-link-lib=dylib={name}");
    } else if dir.join(archive("SPIRV-Tools")).exists() {
        println!("cargo::rustc-link-search=native={}", dir.display());
        println!("cargo::rustc-link-lib=static:-bundle=SPIRV-Tools");
    } else {
        println!(
            "cargo::error=found shaderc in {} but not SPIRV-Tools beside it. Install SPIRV-Tools, or set \
             SHADERC_LIB_DIR to an empty directory to build both from source",
            dir.display()
        );
    }
}

fn shared(name: &str) -> String {
    format!("{}{name}{}", consts::DLL_PREFIX, consts::DLL_SUFFIX)
}

fn archive(name: &str) -> String {
    format!("lib{name}.a")
}
