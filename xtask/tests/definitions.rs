//! What other systems read of the tree is well-formed, since nothing here would notice otherwise.

use checkout::workspace;
use test_case::test_case;
use yaml_rust2::YamlLoader;

#[test_case(".github/workflows/ci.yml", "jobs")]
#[test_case("packaging/action/action.yml", "runs")]
#[test_case("packaging/lava/pmucheck.yaml", "run")]
#[test_case("packaging/tmt/plan.fmf", "execute")]
fn is_yaml_with(file: &str, key: &str) {
    let text = std::fs::read_to_string(workspace().join(file)).expect("the file exists");
    let documents = YamlLoader::load_from_str(&text).expect("it parses");
    assert!(documents[0][key].as_hash().is_some());
}
