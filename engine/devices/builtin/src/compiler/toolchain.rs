//! Finds a clang and an llvm-spirv of one LLVM version, since a translator cannot read a later version's bitcode and
//! mistranslates an earlier one's.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use lanescope_link::CompilerSearch;

/// The first that brings OpenCL's built-in functions by itself and knows OpenCL C 3.0.
const OLDEST: u32 = 14;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Toolchain {
    pub clang: PathBuf,
    pub translator: PathBuf,
}

#[derive(Debug)]
struct Tool {
    path: PathBuf,
    version: Option<u32>,
}

impl Toolchain {
    /// `searches` come in order of precedence. The error is for the build log.
    pub fn find(searches: &[&CompilerSearch]) -> Result<Self, String> {
        let paths = searches.iter().filter_map(|search| search.path.as_ref());
        let folders: Vec<_> = paths.flat_map(std::env::split_paths).filter(|folder| folder.is_absolute()).collect();
        let named_clang = searches.iter().find_map(|search| search.clang.as_deref());
        let named_translator = searches.iter().find_map(|search| search.translator.as_deref());
        let clangs = candidates(&folders, "clang", named_clang, CompilerSearch::CLANG)?;
        let translators = candidates(&folders, "llvm-spirv", named_translator, CompilerSearch::TRANSLATOR)?;

        let trusted = named_clang.is_some() && named_translator.is_some();
        let pairs = translators.iter().flat_map(|translator| clangs.iter().map(move |clang| (clang, translator)));
        let matching = pairs.filter(|(clang, translator)| {
            trusted || clang.version == translator.version && clang.version >= Some(OLDEST)
        });
        let (clang, translator) = matching.rev().max_by_key(|(clang, _)| clang.version).ok_or_else(|| {
            format!(
                "kernel source needs clang and llvm-spirv of one LLVM version, {OLDEST} or later, and PATH has {} and {}. \
                 Install a pair (on Debian or Ubuntu: apt install clang-15 llvm-spirv-15), or name them in {} and {}",
                describe(&clangs, "clang"),
                describe(&translators, "llvm-spirv"),
                CompilerSearch::CLANG,
                CompilerSearch::TRANSLATOR,
            )
        })?;
        Ok(Self { clang: clang.path.clone(), translator: translator.path.clone() })
    }
}

fn candidates(folders: &[PathBuf], stem: &str, named: Option<&OsStr>, variable: &str) -> Result<Vec<Tool>, String> {
    if let Some(named) = named {
        let places = folders.iter().map(|folder| folder.join(named)).chain(std::path::absolute(named));
        let path = places.into_iter().find(|path| path.is_file());
        let path = path.ok_or_else(|| {
            format!("{variable} names {}, which does not exist; correct or unset it", named.display())
        })?;
        return Ok(vec![Tool { version: reported_version(&path), path }]);
    }
    let mut tools: Vec<Tool> = Vec::new();
    for entry in folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten() {
        let (name, path) = (entry.file_name(), entry.path());
        let Some(suffix) = name.to_str().and_then(|name| name.strip_prefix(stem)) else { continue };
        let numbered = suffix.strip_prefix('-').and_then(|number| number.parse().ok());
        if (numbered.is_some() || suffix.is_empty()) && path.is_file() && tools.iter().all(|tool| tool.path != path) {
            let version = numbered.or_else(|| reported_version(&path));
            if tools.iter().all(|tool| tool.version != version) {
                tools.push(Tool { path, version });
            }
        }
    }
    Ok(tools)
}

fn reported_version(tool: &Path) -> Option<u32> {
    let output = Command::new(tool).arg("--version").stdin(Stdio::null()).output().ok()?;
    String::from_utf8_lossy(&output.stdout).split_once("version ")?.1.split('.').next()?.parse().ok()
}

fn describe(tools: &[Tool], stem: &str) -> String {
    let version =
        |tool: &Tool| tool.version.map_or_else(|| "of an unknown version".into(), |version| version.to_string());
    if tools.is_empty() {
        format!("no {stem}")
    } else {
        format!("{stem} {}", tools.iter().map(version).collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_among(names: &[&str]) -> Result<[String; 2], String> {
        let folder = tempfile::tempdir().unwrap();
        names.iter().for_each(|name| std::fs::write(folder.path().join(name), "").unwrap());
        let found =
            Toolchain::find(&[&CompilerSearch { path: Some(folder.path().into()), ..CompilerSearch::default() }])?;
        Ok([found.clang, found.translator].map(|path| path.file_name().unwrap().display().to_string()))
    }

    #[test]
    fn the_newest_matching_pair_wins() {
        let names =
            ["clang-14", "clang-15", "clang-19", "clang-tidy", "llvm-spirv-14", "llvm-spirv-15", "llvm-spirv-16"];
        assert_eq!(find_among(&names).unwrap(), ["clang-15", "llvm-spirv-15"]);
    }

    #[test]
    fn a_missing_half_is_named_with_the_remedy() {
        let error = find_among(&["clang-19"]).unwrap_err();
        assert!(error.contains("PATH has clang 19 and no llvm-spirv") && error.contains("apt install"), "{error}");
    }
}
