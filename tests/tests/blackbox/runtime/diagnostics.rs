//! What the compiler tells an author.

use troupe_tests::compiler_errors;

const KIND: &str = r#"
    use troupe_actors::{k8s_openapi::serde, *};

    #[derive(kube::CustomResource, Clone, Debug, serde::Deserialize, PartialEq, serde::Serialize)]
    #[kube(group = "example.com", version = "v1", kind = "Widget", schema = "disabled")]
    #[kube(crates(kube_core = "kube::core", k8s_openapi = "k8s_openapi", serde = "serde", serde_json = "k8s_openapi::serde_json"))]
    #[serde(crate = "serde")]
    pub struct WidgetSpec {}
"#;

const AS_OWN_KIND: &str = r#"
    pub struct Widgets;

    impl Controller for Widgets {
        type Object = Widget;
        const NAME: &str = "widgets";

        fn setup(_: &mut Setup<Self>) -> Self { Self }
        async fn reconcile(&self, _: std::sync::Arc<Widget>, _: &Context) -> Result<Next, Error> { Ok(Next::Done) }
    }
"#;

const AS_OTHER_KIND: &str = "pub fn setup(s: &mut Setup<impl Controller>) { s.owns::<Widget>(); }";

#[test]
fn a_kind_without_partial_eq_is_told_how_to_get_it() {
    let cure = r#"#[kube(derive = "PartialEq")]"#;
    let cured = KIND.replace("pub struct", &format!("{cure} pub struct"));
    let [as_own, as_other, cured] = compiler_errors([
        [KIND, AS_OWN_KIND].concat(),
        [KIND, AS_OTHER_KIND].concat(),
        [&cured, AS_OWN_KIND, AS_OTHER_KIND].concat(),
    ]);
    assert!(as_own.contains(cure), "{as_own}");
    assert!(as_other.contains(cure), "{as_other}");
    assert_eq!(cured, "");
}
