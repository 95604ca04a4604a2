//! The added users and their groups, and the rules for changing them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::error::AccessError;
use super::keys::{ITERATIONS, Password, ScramHash};
use super::profile::{Group, Groups, Levels, Profile, roles_of};
use super::role::Role;
use super::user::User;

pub(super) const MAX_NAME_BYTES: usize = 128;
pub(super) const MAX_PASSWORD_BYTES: usize = 256;
const MAX_USERS: usize = 1000;
const MAX_GROUPS: usize = 100;
/// Enough to write in a thousand buckets.
const MAX_ROLES: usize = 3000;
const MAX_GROUP_ROLES: usize = 100;
const MAX_USER_GROUPS: usize = 16;
const MAX_DESCRIPTION_BYTES: usize = 1024;

/// The body of `PUT /_users/NAME`. What it leaves out stays as it is, but `buckets` and `roles`
/// together replace all the user's roles.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserEdit {
    pub password: Option<String>,
    pub buckets: Option<Levels>,
    pub roles: Option<Vec<Role>>,
    pub display_name: Option<String>,
    pub groups: Option<BTreeSet<String>>,
}

#[derive(Clone, Default)]
pub struct Directory {
    pub users: BTreeMap<String, Arc<User>>,
    pub groups: Groups,
}

fn invalid<T>(reason: String) -> Result<T, AccessError> {
    Err(AccessError::Invalid(reason))
}

fn check_limit(count: usize, limit: usize, what: &str) -> Result<(), AccessError> {
    if count > limit {
        return invalid(format!("the limit is {limit} {what}"));
    }
    Ok(())
}

impl Directory {
    pub(super) fn put_user(&mut self, name: &str, edit: UserEdit) -> Result<(), AccessError> {
        self.put_user_with(name, edit, None)
    }

    pub(super) fn restore_user(
        &mut self,
        name: &str,
        password: Password,
        profile: Profile,
    ) -> Result<(), AccessError> {
        if !password.is_sound() {
            return invalid(format!("the password keys of {name:?} are damaged"));
        }
        let edit = UserEdit {
            roles: Some(profile.roles),
            display_name: Some(profile.display_name),
            groups: Some(profile.groups),
            ..UserEdit::default()
        };
        self.put_user_with(name, edit, Some(password))
    }

    fn put_user_with(
        &mut self,
        name: &str,
        edit: UserEdit,
        keys: Option<Password>,
    ) -> Result<(), AccessError> {
        check_name(name)?;
        let old = self.users.get(name);
        if old.is_none() && self.users.len() >= MAX_USERS {
            return invalid(format!(
                "there are already {MAX_USERS} users, which is the limit"
            ));
        }
        let mut profile = old.map(|old| old.profile().clone()).unwrap_or_default();
        if edit.buckets.is_some() || edit.roles.is_some() {
            let levels = edit.buckets.unwrap_or_default();
            profile.roles = distinct(edit.roles.unwrap_or_default(), &levels, MAX_ROLES)?;
        }
        profile.display_name = edit.display_name.unwrap_or(profile.display_name);
        profile.groups = edit.groups.unwrap_or(profile.groups);
        check_limit(
            profile.display_name.len(),
            MAX_NAME_BYTES,
            "bytes in a display name",
        )?;
        check_limit(profile.groups.len(), MAX_USER_GROUPS, "groups for a user")?;
        if let Some(name) = (profile.groups.iter()).find(|name| !self.groups.contains_key(*name)) {
            return invalid(AccessError::NoSuchGroup(name.clone()).to_string());
        }
        let password = match (edit.password, old) {
            // Provisioning scripts repeat themselves, and that must not log anybody out.
            (Some(text), Some(old)) if is_password_of(old, &text) => old.password.clone(),
            (Some(text), _) => derive_password(&text)?,
            (None, old) => match keys.or_else(|| Some(old?.password.clone())) {
                Some(keys) => keys,
                None => return invalid("a new user needs a password".into()),
            },
        };
        let user = User::new(name.to_owned(), password, profile, &self.groups);
        self.users.insert(name.to_owned(), Arc::new(user));
        Ok(())
    }

    pub(super) fn delete_user(&mut self, name: &str) -> Result<(), AccessError> {
        let removed = self.users.remove(name).map(drop);
        removed.ok_or_else(|| AccessError::NoSuchUser(name.to_owned()))
    }

    pub(super) fn put_group(&mut self, name: &str, mut group: Group) -> Result<(), AccessError> {
        check_name(name)?;
        if name.contains(',') {
            return invalid("a group's name has no comma".into());
        }
        group.roles = distinct(group.roles, &Levels::new(), MAX_GROUP_ROLES)?;
        check_limit(
            group.description.len(),
            MAX_DESCRIPTION_BYTES,
            "bytes in a description",
        )?;
        self.groups.insert(name.to_owned(), group);
        check_limit(self.groups.len(), MAX_GROUPS, "groups")?;
        self.renew_members(name);
        Ok(())
    }

    /// Its members leave it.
    pub(super) fn delete_group(&mut self, name: &str) -> Result<(), AccessError> {
        (self.groups.remove(name)).ok_or_else(|| AccessError::NoSuchGroup(name.to_owned()))?;
        self.renew_members(name);
        Ok(())
    }

    /// Takes from `earlier` the users that are unchanged, so that their connections go on undisturbed.
    pub(super) fn keep_unchanged(&mut self, earlier: &Self) {
        let terms = |user: &User, groups: &Groups| {
            let own = user.profile().groups.iter().map(|name| groups.get(name));
            json!([user.profile(), own.collect::<Vec<_>>()])
        };
        for (name, user) in &mut self.users {
            if let Some(old) = earlier.users.get(name)
                && old.password == user.password
                && terms(old, &earlier.groups) == terms(user, &self.groups)
            {
                *user = old.clone();
            }
        }
    }

    fn renew_members(&mut self, group: &str) {
        for (name, user) in &mut self.users {
            if user.profile().groups.contains(group) {
                let mut profile = user.profile().clone();
                profile.groups.retain(|name| self.groups.contains_key(name));
                let password = user.password.clone();
                *user = Arc::new(User::new(name.clone(), password, profile, &self.groups));
            }
        }
    }
}

/// These roles and those of the levels, each once.
fn distinct(mut roles: Vec<Role>, levels: &Levels, limit: usize) -> Result<Vec<Role>, AccessError> {
    for role in roles_of(levels) {
        roles.push(role.or_else(|reason| invalid(format!("\"buckets\": {reason}")))?);
    }
    let mut seen = BTreeSet::new();
    roles.retain(|role| seen.insert(role.to_string()));
    check_limit(roles.len(), limit, "roles")?;
    Ok(roles)
}

pub(super) fn is_password_of(user: &User, text: &str) -> bool {
    user.password
        .keys(ScramHash::Sha512)
        .match_password(ScramHash::Sha512, text.as_bytes())
}

/// HTTP's Basic scheme ends the name at the first colon.
pub(super) fn check_name(name: &str) -> Result<(), AccessError> {
    if name.is_empty()
        || name.len() > MAX_NAME_BYTES
        || name.contains(|c: char| c == ':' || c.is_control())
    {
        return invalid(format!(
            "the name of a user or a group has 1 to {MAX_NAME_BYTES} bytes, and no colon or \
             control character"
        ));
    }
    Ok(())
}

/// SASL PLAIN separates its fields with NUL.
pub(super) fn derive_password(text: &str) -> Result<Password, AccessError> {
    if text.is_empty() || text.len() > MAX_PASSWORD_BYTES || text.contains('\0') {
        return invalid(format!(
            "a password has 1 to {MAX_PASSWORD_BYTES} bytes, and no NUL character"
        ));
    }
    Ok(Password::derive(text, ITERATIONS))
}
