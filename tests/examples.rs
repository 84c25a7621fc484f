//! The files under packaging/examples, and the manual beside the product.

use crate::support::programs::{ROOT, example};
use crate::support::{Place, Scratch};

fn page(path: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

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
fn the_manual_shows_the_stack() {
    assert!(page("docs/several-services.md").contains(&example("stack/services.toml")));
    // Only the image has that user.
    let file = example("stack/services.toml").replace("user = \"redis\"", "");
    Scratch::new()
        .write("services.toml", file)
        .run(Place::Wrapper, "lameduck --explain --grace 10s --config services.toml")
        .exits(0)
        .expect("worker.1 (after migrate");
}
