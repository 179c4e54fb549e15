//! Reading each file format, sound or damaged.

use std::fs;

use serde_json::json;
use shardlens::{Input, Options};

use crate::common::{Scratch, fixture};
use crate::files::{encode, framed, healthy, recorded};

const PICKLES: [&str; 4] = ["zip.bin", "legacy.bin", "legacy-4.bin", "nested.pt"];

fn file(name: &str) -> String {
    fixture(&format!("checkpoints/files/{name}"))
}

fn refusal(bytes: &[u8]) -> String {
    shardlens::check(&[Input::new("adapter", bytes)], &Options::default()).expect_err("it is refused").to_string()
}

#[test]
fn pickles_give_their_names_and_shapes() {
    for name in PICKLES {
        let checked =
            Scratch::new(&[]).check(&[&file(name), "--model", &recorded("healthy/config.json"), "--lora-rank", "8"]);
        assert_eq!(checked.codes("error"), ["wrong-rank"], "{name}");
        assert!(checked.message("wrong-rank").contains("[4, 32] instead of [8, 32]"), "{name}");
        assert_eq!(checked.finding("wrong-rank")["variables"].as_array().unwrap().len(), 4, "{name}");
    }
}

#[test]
fn an_empty_state_dict_is_an_error_and_an_optimizer_is_not() {
    assert!(Scratch::new(&[]).check(&[&file("nothing.bin")]).message("empty-tensor").contains("no tensors at all"));
    let optimizer = Scratch::new(&[]).check(&[&file("optimizer.pt")]);
    assert_eq!(optimizer.status, 0);
    assert!(optimizer.json.to_string().contains("holds no model weights"));
}

#[test]
fn a_pickle_that_would_call_a_function_is_only_read() {
    let legacy = fs::read(file("legacy.bin")).unwrap();
    let start = legacy.windows(15).position(|window| window == b"\x80\x02ccollections\n").unwrap();
    let scratch = Scratch::new(&[]);
    scratch.write("adapter.bin", [&legacy[..start], b"\x80\x02cos\nmkdir\nU\x04made\x85R.\x80\x02]."].concat());
    assert!(scratch.check(&["adapter.bin"]).json.to_string().contains("holds no model weights"));
    assert!(!scratch.path("made").exists());
}

#[test]
#[cfg(unix)]
fn only_the_header_of_a_huge_file_is_read() {
    let (scratch, bytes) = (Scratch::new(&[]), 100u64 << 30);
    let header = framed(&json!({"w.weight": {"dtype": "U8", "shape": [bytes], "data_offsets": [0, bytes]}}), &[]);
    scratch.write("huge", &header);
    fs::File::options().write(true).open(scratch.path("huge")).unwrap().set_len(header.len() as u64 + bytes).unwrap();
    assert_eq!(scratch.check(&["huge"]).status, 0);
}

#[test]
fn truncated_files_are_refused() {
    for bytes in [encode(&healthy()), fs::read(file("zip.bin")).unwrap(), fs::read(file("legacy.bin")).unwrap()] {
        for length in [40, bytes.len() / 2, bytes.len() - 1] {
            assert!(refusal(&bytes[..length]).contains("truncated"), "{}", refusal(&bytes[..length]));
        }
    }
}

#[test]
fn lying_headers_are_refused() {
    let one = |shape, offsets| json!({"dtype": "F32", "shape": shape, "data_offsets": offsets});
    for (header, data, phrase) in [
        (json!({"w": one(json!([2, 2]), [0, 8])}), 8, "F32 [2, 2] takes 16 bytes"),
        (json!({"w": one(json!([1u64 << 40, 1u64 << 40]), [0, 8])}), 8, "impossible shape"),
        (json!({"w": one(json!([-1]), [0, 4])}), 4, "entry for `w` is damaged"),
        (json!({"v": one(json!([2]), [0, 8]), "w": one(json!([2]), [4, 12])}), 12, "the tensor before it ends at 8"),
        (json!({"w": one(json!([2]), [0, 8])}), 9, "1 byte more than its header"),
        (json!({"w": {"dtype": "F99", "shape": [], "data_offsets": [0, 4]}}), 4, "unknown dtype `F99`"),
        (json!([1, 2, 3]), 0, "header is damaged"),
    ] {
        let message = refusal(&framed(&header, &vec![0; data]));
        assert!(message.starts_with("adapter: ") && message.contains(phrase), "{message}");
    }
    assert!(refusal(b"\xff\xff\xff\xff\xff\xff\xff\x7f{\"w\":1}").contains("truncated or damaged"));
    assert!(refusal(b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n").contains("git lfs pull"));
}

#[test]
fn no_damaged_byte_panics() {
    let mut outcomes = [0, 0];
    for name in PICKLES.into_iter().chain(["views.safetensors"]) {
        let sound = fs::read(file(name)).unwrap();
        for at in (8..sound.len()).step_by(3) {
            let mut damaged = sound.clone();
            damaged[at] = damaged[at].wrapping_add((at * 37) as u8);
            outcomes[usize::from(shardlens::check(&[Input::new(name, damaged)], &Options::default()).is_ok())] += 1;
        }
    }
    assert!(outcomes.iter().all(|count| *count > 100), "both refused and read: {outcomes:?}");
}
