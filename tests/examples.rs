//! The files under packaging/examples.

use crate::support::programs::example;
use crate::support::{Place, Scratch};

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
    // Only the image has that user.
    let file = example("stack/services.toml").replace("user = \"redis\"", "");
    Scratch::new()
        .write("services.toml", file)
        .run(Place::Wrapper, "lameduck --explain --grace 30s --config services.toml")
        .exits(0)
        .expect("worker.0, worker.1");
}
