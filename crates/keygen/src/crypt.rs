//! Salted password hashes. A password that a scheme would silently shorten is refused.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use crypt3_rs::crypt::{apr1, md5, unix};
use sha_crypt::{PasswordHasher, ShaCrypt};
use sha1::{Digest, Sha1};

pub type Salt = [u8; 16];

#[derive(Clone, Copy)]
pub enum Scheme {
    Bcrypt {
        cost: u32,
    },
    /// The same algorithm, under the prefix that Apache knows.
    ApacheBcrypt {
        cost: u32,
    },
    Sha512 {
        rounds: u32,
    },
    Sha256 {
        rounds: u32,
    },
    Md5,
    ApacheMd5,
    /// Unsalted.
    ApacheSha1,
    Des,
}

impl Scheme {
    pub fn hash(self, password: &[u8], salt: Salt) -> Result<String> {
        let bcrypt = |cost, version| {
            fits(password, 72, "bcrypt")?;
            Ok(bcrypt::hash_with_salt(password, cost, salt)?.format_for_version(version))
        };
        let sha = |algorithm, rounds| {
            let hasher = ShaCrypt::new(algorithm, sha_crypt::Params::new(rounds)?);
            // Twelve bytes are the sixteen characters that the format has room for.
            Ok(hasher.hash_password_with_salt(password, &salt[..12])?.to_string())
        };
        // Each six bits are one character, so every salt is as likely as any other.
        let salt_text = GeneralPurpose::new(&base64::alphabet::CRYPT, NO_PAD).encode(salt);
        let setup = crypt3_rs::HashSetup::default().salt(&salt_text[..8]);
        #[expect(deprecated, reason = "the weak schemes are used only when asked for by name")]
        match self {
            Self::Bcrypt { cost } => bcrypt(cost, bcrypt::Version::TwoB),
            Self::ApacheBcrypt { cost } => bcrypt(cost, bcrypt::Version::TwoY),
            Self::Sha512 { rounds } => sha(sha_crypt::Algorithm::Sha512Crypt, rounds),
            Self::Sha256 { rounds } => sha(sha_crypt::Algorithm::Sha256Crypt, rounds),
            Self::ApacheSha1 => {
                let digest = Sha1::digest(password);
                Ok(format!("{{SHA}}{}", base64::prelude::BASE64_STANDARD.encode(digest)))
            }
            Self::Md5 => Ok(md5::hash_with(setup, password)?.as_str().into()),
            Self::ApacheMd5 => Ok(apr1::hash_with(setup, password)?.as_str().into()),
            Self::Des => {
                fits(password, 8, "DES")?;
                ensure!(password.is_ascii(), "DES reads only ASCII characters");
                Ok(unix::hash_with(&salt_text[..2], password)?.as_str().into())
            }
        }
    }
}

pub fn fits(password: &[u8], most: usize, reader: &str) -> Result<()> {
    ensure!(password.len() <= most, "{reader} reads only {most} bytes, and the password is longer");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answers are from `openssl passwd`, `htpasswd` and libxcrypt.
    #[test]
    fn known_answers() {
        let hash = |scheme: Scheme| scheme.hash("pässword".as_bytes(), [0; 16]).unwrap();
        assert_eq!(
            hash(Scheme::Bcrypt { cost: 4 }),
            "$2b$04$......................zGba3rUzo6RobFnEbJ3ZOnvxLsnfNBK"
        );
        assert_eq!(
            hash(Scheme::ApacheBcrypt { cost: 4 }),
            "$2y$04$......................zGba3rUzo6RobFnEbJ3ZOnvxLsnfNBK"
        );
        assert_eq!(
            hash(Scheme::Sha512 { rounds: 1000 }),
            "$6$rounds=1000$................$mQu6hspGSueSl3XGddwy3dp9zdlX.ja5O7626HZGOE5EyYNLK2FlbmFTrCP920mrqdpmcbtChrWgaGuY3S9oX/"
        );
        assert_eq!(
            hash(Scheme::Sha256 { rounds: 1000 }),
            "$5$rounds=1000$................$ro.JGjoIDIv4vbo9TM/khk2T3WbXUgEE6LFNLYrYbOD"
        );
        assert_eq!(hash(Scheme::Md5), "$1$........$hh4fY/NtbaeAhFseiwPe80");
        assert_eq!(hash(Scheme::ApacheMd5), "$apr1$........$.hRBM1tZsWQ.wAwFc.5fb/");
        assert_eq!(hash(Scheme::ApacheSha1), "{SHA}I7dElEdfX4dJgLdnbVEeI9iG2mQ=");
        assert_eq!(Scheme::Des.hash(b"password", [0; 16]).unwrap(), "..UZoIyj/Hy/c");
    }

    #[test]
    fn no_part_of_a_password_is_ignored() {
        for (scheme, most) in [(Scheme::Bcrypt { cost: 4 }, 72), (Scheme::Des, 8)] {
            let hash = |length| scheme.hash(&vec![b'a'; length], [0; 16]);
            assert_ne!(hash(most).unwrap(), hash(most - 1).unwrap());
            assert!(
                hash(most + 1).unwrap_err().to_string().contains(&format!("only {most} bytes"))
            );
        }
        assert!(Scheme::Des.hash("é".as_bytes(), [0; 16]).is_err());
    }
}
