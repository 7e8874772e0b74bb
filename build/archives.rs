//! Compiles `jvm/` into the three archives that `src/runtime/jni/archives.rs` embeds.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, slice};

use sha2::{Digest, Sha256};
use walkdir::WalkDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{Result, run};

pub const ARCHIVE_NAMES: [&str; 3] = ["java.zip", "toolkit.zip", "clojure.zip"];
const JDK_HINT: &str = "building Fusee needs JDK 17 or later, on PATH or in JAVA_HOME";
/// These JVMs run for a few seconds, so the optimizing compiler would only cost time.
const QUICK_JVM_OPTIONS: [&str; 2] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];

pub fn build(output_directory: &Path) -> Result<()> {
    let path = |name: &str| output_directory.join(name);
    let (jars, java_classes) = (path("jars"), path("java"));
    run_if_changed(&jars, &["jvm/pom.xml"], || {
        fetch_jars(&jars)?;
        write_archive(&path("clojure.zip"), &[], &list_files(&jars.join("clojure-1.12"))?)
    })?;
    let libraries = list_files(&jars.join("libraries"))?;
    run_if_changed(&java_classes, &["jvm/pom.xml", "jvm/java"], || {
        compile_java(&java_classes, &libraries)?;
        write_archive(&path("java.zip"), slice::from_ref(&java_classes), &libraries)
    })?;
    let toolkit = path("toolkit");
    run_if_changed(&toolkit, &["jvm/pom.xml", "jvm/java", "jvm/clojure", "build"], || {
        let mut classpath = list_files(&jars.join("clojure-1.11"))?;
        classpath.extend(libraries.iter().cloned());
        classpath.extend([java_classes.clone(), toolkit.clone(), "jvm/clojure".into()]);
        compile_clojure(&toolkit, &classpath)?;
        write_archive(&path("toolkit.zip"), &[toolkit.clone(), "jvm/clojure".into()], &[])
    })
}

/// Runs `step` on an emptied `directory`, unless it has succeeded for the same `inputs`.
fn run_if_changed(
    directory: &Path,
    inputs: &[&str],
    step: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut hasher = Sha256::new();
    for input in inputs {
        for file in list_files(Path::new(input))? {
            hasher.update(file.as_os_str().as_encoded_bytes());
            hasher.update(fs::read(file)?);
        }
    }
    let (digest, stamp) = (hasher.finalize(), directory.with_extension("sha256"));
    if fs::read(&stamp).is_ok_and(|stored| stored == digest.as_slice()) {
        return Ok(());
    }
    fs::write(&stamp, [])?;
    if directory.exists() {
        fs::remove_dir_all(directory)?;
    }
    fs::create_dir_all(directory)?;
    step()?;
    Ok(fs::write(stamp, digest)?)
}

fn list_files(root: &Path) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(root).sort_by_file_name().into_iter();
    let entries = entries.collect::<std::result::Result<Vec<_>, _>>()?.into_iter();
    Ok(entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect())
}

fn fetch_jars(directory: &Path) -> Result<()> {
    let mut command = Command::new("mvn");
    command.args(["--quiet", "--batch-mode", "--file", "jvm/pom.xml", "initialize"]);
    command.arg(format!("-Djars={}", directory.display()));
    run(&mut command, "building Fusee needs Maven, to fetch the jars in jvm/pom.xml")
}

fn find_jdk_tool(name: &str) -> Command {
    let in_java_home = env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin").join(name));
    Command::new(in_java_home.unwrap_or_else(|| name.into()))
}

fn compile_java(classes: &Path, libraries: &[PathBuf]) -> Result<()> {
    let mut command = find_jdk_tool("javac");
    command.args(QUICK_JVM_OPTIONS.map(|option| format!("-J{option}")));
    // Inline concatenation spares the host's first eval the bootstrap of each call site.
    command.args(["--release", "17", "-encoding", "UTF-8", "-XDstringConcat=inline", "-proc:none"]);
    command.arg("-cp").arg(env::join_paths(libraries)?).arg("-d").arg(classes);
    run(command.args(list_files(Path::new("jvm/java"))?), JDK_HINT)
}

fn compile_clojure(classes: &Path, classpath: &[PathBuf]) -> Result<()> {
    let mut command = find_jdk_tool("java");
    command.args(QUICK_JVM_OPTIONS).arg("-cp").arg(env::join_paths(classpath)?);
    command.args(["clojure.main", "build/compile.clj", "jvm/clojure"]);
    run(command.arg(classes), "jvm/clojure did not compile")
}

/// Stores the files uncompressed, so that loading a class is a copy. Entries of `jars` stay as they are.
fn write_archive(path: &Path, directories: &[PathBuf], jars: &[PathBuf]) -> Result<()> {
    let mut writer = ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for directory in directories {
        for file in list_files(&directory.join("fusee"))? {
            writer.start_file_from_path(file.strip_prefix(directory)?, options)?;
            writer.write_all(&fs::read(file)?)?;
        }
    }
    for jar in jars {
        let mut archive = ZipArchive::new(File::open(jar)?)?;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index)?;
            let name = entry.name()?;
            if entry.is_file() && !name.starts_with("META-INF/") && name != "module-info.class" {
                writer.raw_copy_file(entry)?;
            }
        }
    }
    Ok(fs::write(path, writer.finish()?.into_inner())?)
}
