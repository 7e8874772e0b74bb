//! Compiles the JVM code that the library embeds, then the library that the binary embeds.

#[path = "build/archives.rs"]
mod archives;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let output_directory = PathBuf::from(env::var("OUT_DIR")?);
    let is_linting = env::var("RUSTC_WORKSPACE_WRAPPER").is_ok_and(|tool| tool.contains("clippy"));
    // The outer build sets this for the nested one.
    println!("cargo::rerun-if-env-changed=FUSEE_PREBUILT_ARCHIVES");
    let archive_directory = match env::var_os("FUSEE_PREBUILT_ARCHIVES") {
        Some(directory) => PathBuf::from(directory),
        None => {
            build_archives(&output_directory, is_linting)?;
            output_directory.clone()
        }
    };
    println!("cargo::rustc-env=FUSEE_ARCHIVES={}", archive_directory.display());
    // The nested build has no `cli` feature, which ends the recursion.
    if env::var_os("CARGO_FEATURE_CLI").is_some() {
        embed_library(&output_directory, is_linting)?;
    }
    Ok(())
}

fn build_archives(output_directory: &Path, is_linting: bool) -> Result<()> {
    if is_linting {
        for name in archives::ARCHIVE_NAMES {
            fs::write(output_directory.join(name), [])?;
        }
        return Ok(());
    }
    println!("cargo::rerun-if-changed=build");
    println!("cargo::rerun-if-changed=jvm");
    archives::build(output_directory)
}

/// `cargo install` installs no `cdylib`, so the binary embeds one, named by its content.
fn embed_library(output_directory: &Path, is_linting: bool) -> Result<()> {
    let library = output_directory.join(get_library_name());
    // Writing into the old file would crash a JVM that has it loaded.
    if library.exists() {
        fs::remove_file(&library)?;
    }
    if is_linting {
        fs::write(&library, [])?;
    } else {
        fs::copy(build_library(output_directory)?, &library)?;
    }
    let digest = Sha256::digest(fs::read(&library)?);
    let hash: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    println!("cargo::rustc-env=FUSEE_LIBRARY={}", library.display());
    println!("cargo::rustc-env=FUSEE_LIBRARY_HASH={hash}");
    Ok(())
}

fn is_macos() -> bool {
    env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "macos")
}

fn get_library_name() -> &'static str {
    if is_macos() { "libfusee.dylib" } else { "libfusee.so" }
}

fn build_library(output_directory: &Path) -> Result<PathBuf> {
    println!("cargo::rerun-if-changed=Cargo.lock");
    println!("cargo::rerun-if-changed=Cargo.toml");
    for source in fs::read_dir("src")? {
        let source = source?.path();
        if !source.ends_with("cli") && !source.ends_with("client") {
            println!("cargo::rerun-if-changed={}", source.display());
        }
    }
    // Builds of several checkouts, one after another, can share the library's dependencies.
    println!("cargo::rerun-if-env-changed=FUSEE_LIBRARY_TARGET_DIR");
    let shared_directory = env::var_os("FUSEE_LIBRARY_TARGET_DIR").map(PathBuf::from);
    let target_directory = output_directory.join("nested");
    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    let mut command = Command::new(env::var("CARGO")?);
    command
        .args(["rustc", "--lib", "--crate-type", "cdylib", "--no-default-features", "--locked"])
        .args(["--target", &target])
        .args((profile == "release").then_some("--release"))
        .arg("--")
        // The JVM unloads a library along with the class loader that loaded it. macOS never
        // unloads a library that has thread-locals.
        .args((!is_macos()).then_some("-Clink-arg=-Wl,-z,nodelete"))
        // Sharing either directory with the outer build would deadlock on its lock.
        .env("CARGO_TARGET_DIR", &target_directory)
        .env("CARGO_BUILD_BUILD_DIR", shared_directory.as_ref().unwrap_or(&target_directory))
        .env("FUSEE_PREBUILT_ARCHIVES", output_directory)
        .env_remove("CARGO_FEATURE_CLI")
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    run(&mut command, "the library did not build")?;
    Ok(target_directory.join(target).join(profile).join(get_library_name()))
}

fn run(command: &mut Command, hint: &str) -> Result<()> {
    let program = command.get_program().display().to_string();
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{program} failed with {status}: {hint}").into()),
        Err(error) => Err(format!("cannot run {program} ({error}): {hint}").into()),
    }
}
