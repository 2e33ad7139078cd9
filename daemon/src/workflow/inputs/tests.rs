use fastrand::Rng;
use serde_json::{Value, json};

use super::table::rows_in;

fn rows(text: &str) -> Result<Value, String> {
    rows_in(text).map(|rows| serde_json::from_str(rows.raw()).unwrap())
}

#[test]
fn a_table_gives_the_same_rows_however_it_was_saved() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let pieces = ["a", "é", "007", " ", ",", ";", "\t", "\"", "\n", "日本", "1,5"];
        let mut cell = || String::from_iter((0..rng.usize(..4)).map(|_| *rng.choice(&pieces).unwrap())) + "x";
        let expected = Vec::from_iter((0..5).map(|_| json!({"id": cell(), "the text": cell()})));

        let separator = *rng.choice(b",;\t|").unwrap();
        let end = if rng.bool() { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
        let mut writer = csv::WriterBuilder::new().delimiter(separator).terminator(end).from_writer(Vec::new());
        let width = rng.usize(2..4);
        writer.write_record(&["id", "the text ", ""][..width]).unwrap();
        for row in &expected {
            writer
                .write_record(&[row["id"].as_str().unwrap(), row["the text"].as_str().unwrap(), ""][..width])
                .unwrap();
        }
        writer.write_record(&["", "", ""][..width]).unwrap();
        let start = if rng.bool() { "\u{feff}" } else { "" };
        let text = start.to_owned() + &String::from_utf8(writer.into_inner().unwrap()).unwrap();
        assert_eq!(rows(&text), Ok(json!(expected)), "seed {seed}: {text:?}");

        let lines = Vec::from_iter(expected.iter().map(Value::to_string)).join("\r\n");
        assert_eq!(rows(&lines), Ok(json!(expected)));
    }
}

#[test]
fn a_table_that_cannot_be_read_for_certain_says_why() {
    assert_eq!(rows("sep=;\na,b;c\n1,5;2"), Ok(json!([{"a,b": "1,5", "c": "2"}])));
    assert_eq!(rows("a, b\n1, 2"), Ok(json!([{"a": "1", "b": "2"}])));
    assert_eq!(rows("a,b\n"), Ok(json!([])));
    for (text, said) in [
        ("a,b;c\n1,5;2", "sep=;"),
        ("a,b\n1,\"2\n3,4", "line 2 is never closed"),
        ("a,b\n1,2\n1,2,3", "line 3 has more cells"),
        ("a,a\n1,2", "named `a`"),
        ("{\"a\": 1}\n{a}", "line 2"),
        (" \n", "empty"),
        ("Report,,\na,b,c\n1,2,3", "title"),
        ("a\0,\0b\0", "not UTF-8"),
    ] {
        assert!(rows(text).is_err_and(|problem| problem.contains(said)), "{text:?}: {:?}", rows(text));
    }
}
