//! The rules for `auto` and `expires`.

use super::{Codec, Errors, Member};

pub(super) fn check(members: &[Member<'_>], key_len: usize, errors: &mut Errors) {
    for member in members {
        let Some(auto) = &member.auto else { continue };
        if member.key.is_none() {
            errors.add(auto, "`auto` is for the key; write `#[schema(key, auto)]`");
        } else if key_len > 1 {
            errors.add(auto, "`auto` needs a key of one field; turn the other key fields into an index");
        } else if !matches!(member.codec, Codec::Field) {
            errors.add(auto, "`auto` counts in the field's own type; remove the codec");
        }
    }
    for (earlier, member) in members.iter().filter(|member| member.expires.is_some()).enumerate() {
        if earlier > 0 {
            errors.add(&member.expires, "a row has one deadline; keep `expires` on one field");
        } else if member.key.is_some() {
            errors.add(&member.expires, "a deadline cannot be in the key; mark another field `expires`");
        } else if !matches!(member.codec, Codec::Field) {
            errors.add(&member.expires, "a deadline is indexed in its own type; remove the codec");
        }
    }
}
