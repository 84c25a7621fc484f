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
    assert!(page("docs/services.md").contains(&example("stack/services.toml")));
    // Only the image has that user.
    let file = example("stack/services.toml").replace("user = \"redis\"", "");
    Scratch::new()
        .write("services.toml", file)
        .run(Place::Wrapper, "lameduck --explain --grace 10s --config services.toml")
        .exits(0)
        .expect("worker.1 (after migrate");
}

#[test]
fn both_pages_on_the_services_file_have_an_entry_for_every_key() {
    let error = Scratch::new()
        .write("services.toml", "[service.app]\ncommand = 'true'\nzzzzzz = 1")
        .run(Place::Wrapper, "lameduck --config services.toml")
        .exits(125)
        .expect("unknown key");
    let keys = Vec::from_iter(error.split_once("the keys are ").unwrap().1.split(", "));
    assert!(keys.contains(&"command"), "{error}");

    let (manual, man) = (page("docs/services.md"), page("man/lameduck-services.5"));
    let rows = manual.split("\n## ").find(|it| it.starts_with("Keys")).unwrap().lines();
    let first_cells = rows.filter_map(|row| row.strip_prefix('|')?.split('|').next());
    let in_manual = Vec::from_iter(first_cells.flat_map(|cell| cell.split('`')));
    let man = man.replace("\\-", "-");
    let tags = man.split("\n.TP\n").skip(1).filter_map(|entry| entry.lines().next());
    let in_man = Vec::from_iter(tags.flat_map(|tag| tag.split(' ')));
    for key in keys {
        assert!(in_manual.contains(&key), "docs/services.md lacks {key}");
        assert!(in_man.contains(&key), "man/lameduck-services.5 lacks {key}");
    }
}
