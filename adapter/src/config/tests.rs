use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use tempfile::TempDir;

use super::*;

/// A home folder with `app`, `bin/tool`, `my work/app` and a source file.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(TempDir::new().unwrap());
        for (name, mode) in [("app", 0o755), ("bin/tool", 0o755), ("my work/app", 0o755), ("app.c", 0o644)] {
            fs::create_dir_all(home.path(name).parent().unwrap()).unwrap();
            fs::write(home.path(name), "").unwrap();
            fs::set_permissions(home.path(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn launch(&self, mut arguments: Value) -> Result<(LaunchConfig, Vec<String>), String> {
        arguments.as_object_mut().unwrap().entry("program").or_insert("app".into());
        let env = [("HOME", self.path("")), ("PATH", self.path("bin")), ("OLD", "1".into())];
        LaunchConfig::resolve(
            Request::Launch,
            &arguments,
            self.0.path(),
            env.map(|(name, value)| (name.into(), value.into())).into(),
        )
    }

    fn config(&self, arguments: Value) -> LaunchConfig {
        self.launch(arguments).unwrap().0
    }
}

#[test]
fn absent_null_and_empty_keys_take_their_defaults() {
    let config = Home::new().config(json!({"cwd": "", "simdWidth": null, "args": {}, "env": []}));
    assert_eq!(
        (config.options.gpu, config.console, config.options.simd_width),
        (GpuChoice::Auto, Console::Internal, None)
    );
    assert_eq!((config.max_gpu_threads, config.options.devices), (256, None));
    assert_eq!(config.options.locking, Locking { on_step: true, on_continue: false });
    assert!(
        config.show_shadowed
            && config.options.skip_trampolines
            && !config.options.stop_on_entry
            && !config.options.no_debug
    );
}

#[test]
fn every_value_may_be_a_string() {
    let config = Home::new().config(json!({
        "args": r#"-n 3 "two words" ''"#, "stopOnEntry": "true", "simdWidth": "32", "maxGpuThreads": "0",
        "devices": "0, 2", "schedulerLocking": {"continue": "True"},
    }));
    assert_eq!(config.args, ["-n", "3", "two words", ""]);
    assert_eq!(
        (config.options.simd_width, config.max_gpu_threads, config.options.devices),
        (Some(32), usize::MAX, Some(vec![0, 2]))
    );
    assert!(config.options.stop_on_entry && config.options.locking.on_step && config.options.locking.on_continue);
}

#[test]
fn the_program_is_found_in_cwd_at_home_and_on_the_path() {
    let home = Home::new();
    for (program, found) in [("app", "my work/app"), ("./app", "my work/app"), ("~/app", "app"), ("tool", "bin/tool")] {
        assert_eq!(
            home.config(json!({"program": program, "cwd": "~/my work"})).target,
            Target::Program(home.path(found))
        );
    }
}

#[test]
fn env_overrides_the_file_and_null_unsets() {
    let home = Home::new();
    fs::write(home.path(".env"), "A=file\nB=file\n").unwrap();
    let env = home.config(json!({"envFile": ".env", "env": {"B": 2, "OLD": null, "EMPTY": ""}})).env;
    let value = |name| env.get(OsStr::new(name)).map(|value| value.to_str().unwrap());
    assert_eq!(["A", "B", "OLD", "EMPTY"].map(value), [Some("file"), Some("2"), None, Some("")]);
    assert!(value("HOME").is_some());
}

#[test]
fn the_longest_build_prefix_comes_first() {
    let home = Home::new();
    let map = home.config(json!({"sourceMap": {"/build": "/src", "/build/lib": "my work"}})).options.source_map;
    assert_eq!(map, [("/build/lib".into(), home.path("my work")), ("/build".into(), "/src".into())]);
}

#[test]
fn unknown_and_misplaced_keys_get_a_warning_and_editors_keys_none() {
    let arguments = json!({"type": "x", "__sessionId": "1", "environment": [], "ranks": [1], "simd_width": 8});
    assert_eq!(
        Home::new().launch(arguments).unwrap().1,
        [
            "Ignored the unknown launch key `environment`. The nearest known key is `env`.",
            "`ranks` takes effect only in a session's first launch.",
            "Ignored the unknown launch key `simd_width`. The nearest known key is `simdWidth`.",
        ]
    );
}

#[test]
fn a_bad_value_names_its_key_and_what_would_do() {
    let home = Home::new();
    for (arguments, expected) in [
        (json!({"program": null}), "`program` is missing"),
        (json!({"program": "build/app"}), "does not exist; build it first"),
        (json!({"program": "other"}), "or on PATH"),
        (json!({"program": "app.c"}), "is not executable"),
        (json!({"program": "bin"}), "is a folder"),
        (json!({"cwd": "nowhere"}), "which is not a folder"),
        (json!({"envFile": "bin"}), "not a plain file"),
        (json!({"simdWidth": 12}), "`simdWidth` must be 8, 16, 32 or 64, not 12"),
        (json!({"maxGpuThreads": -1}), "`maxGpuThreads` must be a whole number"),
        (json!({"gpu": "cuda"}), r#"one of "auto", "builtin", "hardware", "none", not "cuda""#),
        (json!({"args": "'open"}), "quotes are closed"),
        (json!({"args": ["a", []]}), "`args[1]` must be a string"),
        (json!({"env": ["A=1"]}), "`env` must be an object"),
        (json!({"env": {"A": "\0"}}), "`env.A` must be free of NUL"),
        (json!({"env": {"A=B": "1"}}), "a name cannot"),
        (json!({"devices": []}), "a list of device numbers"),
        (json!({"schedulerLocking": {"steps": true}}), "not `steps`"),
    ] {
        let error = home.launch(arguments).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
