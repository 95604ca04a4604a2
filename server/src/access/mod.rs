//! Users, passwords and rights, shared by both protocols.
//!
//! The administrator comes from the command line at each start and is never stored. Other users
//! live in `users.json`, their passwords as salted SCRAM keys, and so does an administrator that a
//! set-up script has named. A cluster keeps that file in its catalog.
//!
//! Readers take no lock: the directory of users is replaced whole, after the file has been synced.
//! A connection that stays logged in keeps its [`User`] and asks [`User::is_current`] before each
//! request, which is how an edit or a deletion reaches it.
//!
//! PBKDF2 runs off the async runtime, for one login at a time.

mod audit;
mod directory;
mod error;
mod file;
mod keys;
mod login;
mod profile;
mod role;
mod setup;
#[cfg(test)]
mod tests;
mod user;

use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use ring::hmac;
use taproom_store::tasks::{Lane, Pool};

use crate::catalog::CatalogEntry;
use audit::FailedLogins;
pub use audit::log_change;
pub use directory::{Directory, UserEdit};
use directory::{check_name, derive_password, is_password_of};
pub use error::AccessError;
pub use file::Backup;
use file::Roster;
use keys::Password;
pub use keys::{ScramHash, random};
pub use login::Challenge;
pub use profile::Group;
use profile::{Groups, Level, Profile, roles_of};
pub use role::{EVERY, Extent, ROLE_KINDS, Rights, Role};
pub use user::{Forbidden, User};

/// The administrator's name unless another is given.
pub const DEFAULT_ADMINISTRATOR: &str = "Administrator";
/// What SDKs log in with while no password is set.
pub const DEFAULT_PASSWORD: &str = "password";
/// The default password is public, so it gets the fewest rounds that RFC 7677 advises.
const DEFAULT_PASSWORD_ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).expect("not zero");

/// Where the administrator's password comes from.
#[derive(Clone, Copy)]
pub enum Protection<'a> {
    /// There is none, so the server must stay on loopback.
    Open,
    Password(&'a str),
    /// The first set-up call names it. Until then nobody can log in.
    AwaitSetup,
}

/// Everybody who may use the server.
pub struct Accounts {
    pub failed_logins: FailedLogins,
    folder: PathBuf,
    catalog: Option<CatalogEntry>,
    has_password: bool,
    /// From the command line. With [`Protection::AwaitSetup`] it has no login, and stands for the
    /// callers of the set-up routes until one of them names an administrator.
    administrator: Arc<User>,
    administrator_logs_in: bool,
    /// Logs in instead, once the password file has been read again and has changed.
    reloaded: ArcSwapOption<User>,
    /// The administrator that a set-up call has named. A password at start replaces it.
    named: ArcSwapOption<User>,
    /// The keys of the empty password, with which old SDKs log in to an open server.
    no_password: Password,
    directory: ArcSwap<Directory>,
    /// One thread, so that each edit starts from the result of the last.
    editing: Lane,
    /// One thread, so that a flood of wrong passwords takes at most one core from everybody else.
    hashing: Lane,
    /// The key of the hashes by which passwords are remembered.
    secret: hmac::Key,
    /// The key from which the salts shown for unknown names are made.
    decoy_secret: hmac::Key,
}

impl Accounts {
    /// Reads the users kept in the data folder. Blocks for some milliseconds.
    pub fn open(
        folder: &Path,
        administrator: &str,
        protection: Protection<'_>,
    ) -> Result<Arc<Self>, AccessError> {
        let accounts = Self::new(folder, None, administrator, protection)?;
        let mut roster = file::load(folder).map_err(|cause| file_error(folder, cause))?;
        accounts.check_name_is_free(&roster)?;
        // The named administrator is removed from the file too. Otherwise a later start with
        // --await-setup would bring back an old password.
        if accounts.has_own_password() && roster.named.take().is_some() {
            file::save(folder, &roster).map_err(|cause| file_error(folder, cause))?;
        }
        accounts.adopt(roster);
        Ok(accounts)
    }

    /// Those of a cluster's node, given what the catalog has now.
    pub fn open_shared(
        catalog: CatalogEntry,
        text: Option<&[u8]>,
        administrator: &str,
        protection: Protection<'_>,
    ) -> Result<Arc<Self>, AccessError> {
        let accounts = Self::new(Path::new(""), Some(catalog), administrator, protection)?;
        let roster = shared_roster(text)?;
        accounts.check_name_is_free(&roster)?;
        accounts.adopt(roster);
        Ok(accounts)
    }

    fn new(
        folder: &Path,
        catalog: Option<CatalogEntry>,
        administrator: &str,
        protection: Protection<'_>,
    ) -> Result<Arc<Self>, AccessError> {
        check_name(administrator)?;
        let keys = match protection {
            Protection::Password(text) => derive_password(text)?,
            _ => Password::derive(DEFAULT_PASSWORD, DEFAULT_PASSWORD_ITERATIONS),
        };
        Ok(Arc::new(Self {
            failed_logins: FailedLogins::default(),
            reloaded: ArcSwapOption::empty(),
            folder: folder.to_owned(),
            catalog,
            has_password: !matches!(protection, Protection::Open),
            administrator_logs_in: !matches!(protection, Protection::AwaitSetup),
            named: ArcSwapOption::empty(),
            no_password: Password::derive("", NonZeroU32::MIN),
            administrator: Arc::new(User::administrator(administrator.to_owned(), keys)),
            directory: ArcSwap::default(),
            editing: Pool::new("users", 1).lane(),
            hashing: Pool::new("login", 1).lane(),
            secret: hmac::Key::new(hmac::HMAC_SHA256, &random::<32>()),
            decoy_secret: hmac::Key::new(hmac::HMAC_SHA256, &random::<32>()),
        }))
    }

    fn check_name_is_free(&self, roster: &Roster) -> Result<(), AccessError> {
        let name = self.administrator.name();
        if roster.directory.users.contains_key(name) {
            return Err(AccessError::Invalid(format!(
                "{name:?} is already a user in {}; give the administrator another name",
                file::NAME
            )));
        }
        Ok(())
    }

    /// Whether it was started with a password.
    fn has_own_password(&self) -> bool {
        self.has_password && self.administrator_logs_in
    }

    /// Whether requests need credentials. If not, the server must stay on loopback.
    pub fn has_password(&self) -> bool {
        self.has_password
    }

    pub fn administrator(&self) -> &Arc<User> {
        &self.administrator
    }

    /// An added user; the administrator is not one.
    pub fn user(&self, name: &str) -> Option<Arc<User>> {
        self.directory.load().users.get(name).cloned()
    }

    /// The added users and their groups.
    pub fn directory(&self) -> Arc<Directory> {
        self.directory.load_full()
    }

    fn anyone(&self, name: &str) -> Option<Arc<User>> {
        if self.awaits_setup() {
            return None;
        }
        let known = self.administrator_named(name).or_else(|| self.user(name));
        known.or_else(|| self.bucket_login(name))
    }

    fn administrator_named(&self, name: &str) -> Option<Arc<User>> {
        let (named, reloaded) = (self.named.load(), self.reloaded.load());
        let given =
            (reloaded.as_ref()).or(self.administrator_logs_in.then_some(&self.administrator));
        let mut administrators = named.iter().chain(given);
        administrators.find(|user| user.name() == name).cloned()
    }

    /// Before Couchbase 5, a bucket's name with an empty password opened that bucket.
    fn bucket_login(&self, name: &str) -> Option<Arc<User>> {
        (!self.has_password).then(|| {
            let levels = [(name.to_owned(), Level::Write)].into();
            let profile = Profile {
                roles: roles_of(&levels).flatten().collect(),
                ..Profile::default()
            };
            let password = self.no_password.clone();
            Arc::new(User::new(
                name.to_owned(),
                password,
                profile,
                &Groups::new(),
            ))
        })
    }

    /// The present version of a logged-in user, or `None` if a deletion or a new password has
    /// ended the login.
    pub fn renew(&self, user: &User) -> Option<Arc<User>> {
        self.anyone(user.name())
            .filter(|present| present.password == user.password)
    }

    /// Replaces the password that the server was started with, and ends the logins made with it.
    /// Gives whether it differs.
    pub async fn reload_password(self: &Arc<Self>, password: String) -> Result<bool, AccessError> {
        self.edit(move |access| {
            let former = (access.reloaded.load_full()).unwrap_or(access.administrator.clone());
            if is_password_of(&former, &password) {
                return Ok(false);
            }
            let user = User::administrator(former.name().to_owned(), derive_password(&password)?);
            access.reloaded.store(Some(Arc::new(user)));
            former.retire();
            Ok(true)
        })
        .await
    }

    /// Adds the users and groups of a backup, in place of any of the same names. It adds all or
    /// none, and on return they survive power loss.
    pub async fn restore(self: &Arc<Self>, backup: Backup) -> Result<(), AccessError> {
        self.edit(move |access| {
            access.change(|Roster { directory, .. }| {
                let backup = backup.clone();
                for (name, group) in backup.groups {
                    directory.put_group(&name, group)?;
                }
                backup.users.into_iter().try_for_each(|(name, user)| {
                    access.check_not_administrator(&name)?;
                    directory.restore_user(&name, user.password, user.profile)
                })
            })
        })
        .await
    }

    fn check_not_administrator(&self, name: &str) -> Result<(), AccessError> {
        if name == self.administrator.name() || self.administrator_named(name).is_some() {
            return Err(AccessError::Invalid(format!(
                "{name:?} is the administrator, who is set with --user and --password"
            )));
        }
        Ok(())
    }

    /// Adds or edits a user. On return it survives power loss.
    pub async fn put_user(self: &Arc<Self>, name: &str, edit: UserEdit) -> Result<(), AccessError> {
        self.change_user(name, move |directory, name| {
            directory.put_user(name, edit.clone())
        })
        .await
    }

    /// Like [`Self::put_user`], for a user's own edit, which cannot bring back a deleted one.
    pub async fn change_password(
        self: &Arc<Self>,
        name: &str,
        password: Option<String>,
    ) -> Result<(), AccessError> {
        self.change_user(name, move |directory, name| {
            if !directory.users.contains_key(name) {
                return Err(AccessError::NoSuchUser(name.to_owned()));
            }
            let edit = UserEdit {
                password: password.clone(),
                ..UserEdit::default()
            };
            directory.put_user(name, edit)
        })
        .await
    }

    /// Deletes a user and ends their logins. On return it survives power loss.
    pub async fn delete_user(self: &Arc<Self>, name: &str) -> Result<(), AccessError> {
        self.change_user(name, Directory::delete_user).await
    }

    /// Adds or replaces a group, or with `None` deletes it. On return that survives power loss.
    pub async fn set_group(
        self: &Arc<Self>,
        name: &str,
        group: Option<Group>,
    ) -> Result<(), AccessError> {
        let name = name.to_owned();
        self.edit(move |access| {
            access.change(|Roster { directory, .. }| match group.clone() {
                Some(group) => directory.put_group(&name, group),
                None => directory.delete_group(&name),
            })
        })
        .await
    }

    async fn change_user(
        self: &Arc<Self>,
        name: &str,
        apply: impl Fn(&mut Directory, &str) -> Result<(), AccessError> + Send + 'static,
    ) -> Result<(), AccessError> {
        let name = name.to_owned();
        self.edit(move |access| {
            access.check_not_administrator(&name)?;
            access.change(|roster| apply(&mut roster.directory, &name))
        })
        .await
    }

    /// Changes a copy of the users, saves it, and puts it in force.
    fn change(
        &self,
        apply: impl Fn(&mut Roster) -> Result<(), AccessError>,
    ) -> Result<(), AccessError> {
        if let Some(catalog) = &self.catalog {
            return catalog.update(|text| {
                let mut roster = shared_roster(text)?;
                apply(&mut roster).map(|()| file::text(&roster))
            });
        }
        let mut roster = Roster {
            directory: Directory::clone(&self.directory.load()),
            named: self.named.load_full(),
        };
        apply(&mut roster)?;
        file::save(&self.folder, &roster).map_err(|cause| file_error(&self.folder, cause))?;
        self.adopt(roster);
        Ok(())
    }

    /// Puts in force the users that a cluster's catalog has now.
    pub fn follow_catalog(&self, text: &[u8]) -> Result<(), AccessError> {
        let mut roster = shared_roster(Some(text))?;
        roster.directory.keep_unchanged(&self.directory.load());
        self.adopt(roster);
        Ok(())
    }

    /// Puts a roster in force, and retires the users that it has changed or lacks.
    fn adopt(&self, Roster { directory, named }: Roster) {
        let directory = Arc::new(directory);
        for (name, old) in &self.directory.swap(directory.clone()).users {
            if !(directory.users.get(name)).is_some_and(|new| Arc::ptr_eq(new, old)) {
                old.retire();
            }
        }
        let former = self.named.load_full().or(self.installer());
        let is_former = |new: &User| {
            (self.named.load().as_ref())
                .is_some_and(|it| it.name() == new.name() && it.password == new.password)
        };
        if let Some(named) = named.filter(|new| !self.has_own_password() && !is_former(new)) {
            self.named.store(Some(named));
            former.inspect(|former| former.retire());
        }
    }

    /// Runs as one job, so that the file and the memory agree even if the caller hangs up.
    async fn edit<T: Send + 'static>(
        self: &Arc<Self>,
        edit: impl FnOnce(&Self) -> Result<T, AccessError> + Send + 'static,
    ) -> Result<T, AccessError> {
        let access = Arc::clone(self);
        let job = self.editing.run(move || edit(&access));
        job.await
            .map_err(|cause| file_error(&self.folder, io::Error::other(cause)))?
    }
}

fn shared_roster(text: Option<&[u8]>) -> Result<Roster, AccessError> {
    let unreadable = |cause| {
        taproom_store::Error::Storage(format!("the catalog's users cannot be read: {cause}"))
    };
    Ok(text
        .map(file::parse)
        .transpose()
        .map_err(unreadable)?
        .unwrap_or_default())
}

fn file_error(folder: &Path, cause: io::Error) -> AccessError {
    AccessError::File {
        path: folder.join(file::NAME),
        cause,
    }
}
