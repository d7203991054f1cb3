//! Long batches, which a backend may sort, do what their writes would do one by one.

use schema_core::prelude::*;
use schema_core::{Database, Result};

use crate::support::{Backend, Outcome, Scratch, all};

on_both!(a_long_batch_equals_its_writes_one_by_one);

#[derive(Schema, Debug, Clone, PartialEq)]
struct Plain {
    #[schema(key)]
    name: Vec<u8>,
    body: Vec<u8>,
}

#[derive(Schema, Debug, Clone, PartialEq)]
struct Ticket {
    #[schema(key)]
    id: i64,
    #[schema(unique)]
    seat: u16,
}

catalog!(Hall { Plain, Ticket });

/// Keys are few, so that most batches repeat some. Names differ before, at and after their eighth byte.
macro_rules! write_many {
    ($target:expr, $seed:expr) => {{
        let mut rng = fastrand::Rng::with_seed($seed);
        (0..rng.u8(1..4)).try_for_each(|_| {
            let kind = rng.u8(..4);
            (0..rng.u8(..70)).try_for_each(|_| {
                let name = [vec![7; rng.usize(4..9)], vec![rng.u8(..3)]].concat();
                let body = vec![rng.u8(..); 3];
                let ticket = Ticket {
                    id: rng.i64(..).rem_euclid([1, 1, 50, 9000][kind as usize]),
                    seat: rng.u16(..9000),
                };
                match kind {
                    0 | 1 if rng.u8(..40) == 0 => $target.delete::<Plain>(&name),
                    0 | 1 => $target.put(&Plain { name, body }),
                    2 => $target.put(&ticket),
                    _ => $target.insert(&ticket),
                }
            })
        })
    }};
}

fn a_long_batch_equals_its_writes_one_by_one<E: Backend>() -> Outcome {
    let scratches = [Scratch::new(), Scratch::new()];
    let (batched, single) = (scratches[0].open::<E, Hall>()?, scratches[1].open::<E, Hall>()?);
    let rows =
        |db: &Database<E, Hall>| Result::<_>::Ok((all(db.scan::<Plain>())?, all(db.scan::<Ticket>())?));
    let mut refused = 0;
    for seed in 0..80 {
        let mut batch = batched.batch();
        write_many!(batch, seed)?;
        let result = batched.write(batch);
        assert_eq!(result, single.transaction(|tx| write_many!(tx, seed)), "seed {seed}");
        assert!(rows(&batched)? == rows(&single)?, "seed {seed}");
        refused += u32::from(result.is_err());
    }
    assert!((10..70).contains(&refused), "{refused} batches were refused");
    Ok(())
}
