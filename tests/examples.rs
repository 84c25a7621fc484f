//! The files under packaging/examples.

use crate::support::Place;
use crate::support::programs::{ROOT, example};

#[test]
fn each_platform_example_has_valid_options_and_the_setting_that_explain_gives() {
    for (name, platform) in [
        ("kubernetes.yaml", "Kubernetes"),
        ("compose.yaml", "Compose"),
        ("ecs-task-definition.json", "ECS"),
        ("web.service", "systemd"),
    ] {
        let text = example(name);
        let options = text
            .split([' ', '\n', '"'])
            .filter(|word| word.starts_with("--") && word.contains('='));
        let options: Vec<&str> = options.collect();
        assert!(options.contains(&"--grace=30s"));
        let line = Place::Wrapper
            .run(&format!("--explain {}", options.join(" ")))
            .exits(0)
            .expect(platform);
        for setting in line.replace(platform, "").split(", with ") {
            assert!(text.contains(setting.trim()), "{name} lacks {setting}");
        }
    }
}

#[test]
fn the_stack_fits_its_grace() {
    let file = format!("{ROOT}/packaging/examples/stack/services.toml");
    Place::Wrapper
        .run(&format!("--explain --grace 30s --config '{file}'"))
        .exits(0)
        .expect("SIGQUIT to nginx");
}
