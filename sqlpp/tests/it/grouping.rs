//! What may follow GROUP BY.

use taproom_sqlpp::ErrorKind;

use crate::model::Model;

#[test]
fn a_group_has_only_the_metadata_that_is_one_of_its_keys() {
    let model = Model::new(0);
    model.put("k", Some(r#"{"a":1}"#.into()));
    for statement in [
        "SELECT RAW META(d).id FROM b AS d GROUP BY d",
        "SELECT RAW id FROM b AS d LET id = META().id GROUP BY d",
    ] {
        let error = model.run(statement).expect_err(statement);
        assert_eq!(error.kind, ErrorKind::NotGrouped, "{statement}");
    }
    for statement in [
        "SELECT RAW META(d).id FROM b AS d GROUP BY d, META(d).id",
        "SELECT RAW MIN(META(d).id) FROM b AS d GROUP BY d",
    ] {
        assert_eq!(model.run(statement).unwrap(), [r#""k""#], "{statement}");
    }
}
