//! The users that lameduck's own process needs to know, without asking a name service itself.
//!
//! At the start, a child looks each one up. At a reload, the child that reads the files hands over
//! its answers, so the loop does not wait. A service's user is looked up anew at each start.

use super::Account;
use super::lookup::{ASKS_C_LIBRARY, look_up};
use crate::sys::ask_child::ask_child;
use crate::sys::reason;
use crate::types::User;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

type Answer = Result<Account, String>;

static KNOWN: Mutex<BTreeMap<User, Answer>> = Mutex::new(BTreeMap::new());

fn known() -> MutexGuard<'static, BTreeMap<User, Answer>> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// All that one process has found out.
#[derive(Serialize, Deserialize)]
pub struct Answers(Vec<(User, Answer)>);

impl Answers {
    /// Moves all the answers out of this process's cache.
    pub fn take() -> Self {
        Self(std::mem::take(&mut *known()).into_iter().collect())
    }

    /// These answers replace what was known of the same users.
    pub fn adopt(self) {
        let Self(answers) = self;
        known().extend(answers);
    }
}

/// Waits only for a user that is not yet known.
pub fn find(user: &User) -> Result<Account, String> {
    if let Some(answer) = known().get(user) {
        return answer.clone();
    }
    let answer = if ASKS_C_LIBRARY {
        ask_child(|| look_up(user)).unwrap_or_else(|error| {
            Err(format!("cannot look up user \"{}\": {}", user.name, reason(error)))
        })
    } else {
        look_up(user)
    };
    known().insert(user.clone(), answer.clone());
    answer
}
