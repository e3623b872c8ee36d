//! Views of the command table: COMMAND, the HELP subcommands and the reference page.

use std::fmt::Write as _;

use leasehold_resp::Writer;

use super::keys::reply_matching;
use super::prelude::*;
use super::spec::KeySpec;
use super::{FAMILIES, Unresolved, all, lookup, resolve};

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "server", category: Some("connection"), title: "The command table", commands: &[
    command("command", -1, |cx, _| info(cx, &[])).flags(&[COSTLY]).with(&[
        command("command|count", 2, count)
            .summary("Counts the commands."),
        command("command|info", -2, |cx, args| info(cx, &args[2..])).flags(&[COSTLY])
            .summary("Returns the arity, flags and key positions of commands."),
        command("command|docs", -2, docs).flags(&[COSTLY])
            .summary("Returns the summaries of commands."),
        command("command|list", -2, list).flags(&[COSTLY])
            .summary("Returns command names, with FILTERBY."),
        command("command|getkeys", -3, |cx, args| getkeys(cx, args, false))
            .summary("Returns the keys in a command."),
        command("command|getkeysandflags", -3, |cx, args| getkeys(cx, args, true))
            .summary("Returns the keys in a command, and what it does to each."),
        command("command|help", 2, help).flags(&[COSTLY])
            .summary("Lists the subcommands."),
    ]).summary("Describes every command."),
]};

pub(crate) type Listed = (&'static Family, &'static Command);

/// Every command and subcommand.
pub(crate) fn everything() -> impl Iterator<Item = Listed> {
    all().flat_map(|(family, parent)| {
        std::iter::once(parent).chain(parent.subcommands).map(move |command| (family, command))
    })
}

/// The commands with these names, or every top-level one if no name is given.
fn named(cx: &mut Call<'_>, names: Args<'_>) -> Result<Vec<Option<Listed>>> {
    if names.is_empty() {
        return Ok(all().map(Some).collect());
    }
    cx.keys.meter.charge(names.len() as u64 * work::SETUP);
    cx.keys.meter.check()?;
    let find = |name| everything().find(|(_, it)| it.name.as_bytes().eq_ignore_ascii_case(name));
    Ok(names.iter().copied().map(find).collect())
}

/// The ACL categories of a command.
pub(crate) fn categories((family, command): Listed) -> Vec<&'static str> {
    let has = |flags| command.flags.intersects(flags);
    let is_container = command.arity == -2 && !command.subcommands.is_empty();
    let is_script = family.category == Some("scripting");
    let own = family.category.filter(|own| !is_container && *own != "pubsub");
    // Redis's order.
    let ranked = [
        ("keyspace", false),
        ("read", has(READ_ONLY) && !is_script),
        ("write", has(WRITE)),
        ("set", false),
        ("sortedset", false),
        ("list", false),
        ("hash", false),
        ("string", false),
        ("pubsub", has(Flags::PUBSUB)),
        ("admin", has(ADMIN)),
        ("fast", has(FAST)),
        ("slow", !has(FAST)),
        ("blocking", has(Flags::BLOCKING)),
        ("dangerous", has(ADMIN | Flags::DANGEROUS)),
        ("connection", false),
        ("transaction", false),
        ("scripting", false),
        ("lock", false),
        ("cache", false),
        ("once", false),
    ];
    let applies = |(name, flagged): &(&str, bool)| *flagged || own == Some(name);
    ranked.into_iter().filter(applies).map(|(name, _)| name).collect()
}

fn count(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.out.count(all().count());
    Ok(())
}

fn info(cx: &mut Call<'_>, names: Args<'_>) -> Result {
    let found = named(cx, names)?;
    cx.out.array(found.len());
    for listed in found {
        match listed {
            Some(listed) => write_info(cx.out, listed),
            None => cx.out.null(),
        }
    }
    Ok(())
}

fn write_info(out: &mut Writer, (family, command): Listed) {
    const FLAG_NAMES: [(Flags, &str); 10] = [
        (WRITE, "write"),
        (READ_ONLY, "readonly"),
        (GROWS, "denyoom"),
        (ADMIN, "admin"),
        (Flags::PUBSUB, "pubsub"),
        (NO_SCRIPT, "noscript"),
        (Flags::BLOCKING, "blocking"),
        (FAST, "fast"),
        (Flags::NO_AUTH, "no_auth"),
        (Flags::NO_MULTI, "no_multi"),
    ];
    let is_counted = |spec: &&KeySpec| matches!(spec.span, Span::Counted { .. });
    let flags = FLAG_NAMES.iter().filter(|(flag, _)| command.flags.contains(*flag));
    let movable = command.key_specs().find(is_counted).map(|_| "movablekeys");
    let fixed: Vec<_> = command.key_specs().filter(|spec| !is_counted(spec)).collect();
    let (last, step) = match fixed.last().map(|spec| (spec.first, spec.span)) {
        None => (0, 0),
        Some((_, Span::Rest { step, last })) => (last as i64, step),
        Some((first, _)) => (first as i64, 1),
    };

    out.array(10);
    out.bulk(command.name);
    out.integer(command.arity);
    write_words(out, &flags.map(|(_, name)| *name).chain(movable).collect::<Vec<_>>());
    out.count(fixed.first().map_or(0, |spec| spec.first));
    out.integer(last);
    out.count(step);
    let categories = categories((family, command));
    write_words(out, &categories.iter().map(|name| format!("@{name}")).collect::<Vec<_>>());
    out.set(0);
    out.set(command.key_specs().count());
    command.key_specs().for_each(|spec| write_key_spec(out, spec));
    out.set(command.subcommands.len());
    command.subcommands.iter().for_each(|child| write_info(out, (family, child)));
}

fn write_words(out: &mut Writer, words: &[impl AsRef<[u8]>]) {
    out.set(words.len());
    words.iter().for_each(|word| out.status(word));
}

fn write_key_spec(out: &mut Writer, spec: &KeySpec) {
    fn rule(out: &mut Writer, name: &str, kind: &str, fields: &[(&str, i64)]) {
        out.bulk(name);
        out.map(2);
        ["type", kind, "spec"].iter().for_each(|text| out.bulk(text));
        out.map(fields.len());
        for (field, value) in fields {
            out.bulk(field);
            out.integer(*value);
        }
    }
    let range = |last, step| ("range", [("lastkey", last), ("keystep", step), ("limit", 0)]);
    let (kind, fields) = match spec.span {
        Span::One => range(0, 1),
        Span::Rest { step, last } => range(last as i64, step as i64),
        Span::Counted { step } => {
            ("keynum", [("keynumidx", 0), ("firstkey", 1), ("keystep", step as i64)])
        }
    };
    out.map(3);
    out.bulk("flags");
    write_words(out, spec.access.0);
    rule(out, "begin_search", "index", &[("index", spec.first as i64)]);
    rule(out, "find_keys", kind, &fields);
}

fn docs(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let found: Vec<_> = named(cx, &args[2..])?.into_iter().flatten().collect();
    write_docs(cx.out, &found);
    Ok(())
}

fn write_docs(out: &mut Writer, commands: &[Listed]) {
    out.map(commands.len());
    for &(family, command) in commands {
        let children: Vec<_> = command.subcommands.iter().map(|child| (family, child)).collect();
        out.bulk(command.name);
        out.map(if children.is_empty() { 2 } else { 3 });
        ["summary", command.summary, "group", family.group].iter().for_each(|text| out.bulk(text));
        if !children.is_empty() {
            out.bulk("subcommands");
            write_docs(out, &children);
        }
    }
}

/// `COMMAND LIST [FILTERBY MODULE name | ACLCAT category | PATTERN pattern]`
fn list(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (mut commands, mut pattern) = (everything().collect::<Vec<_>>(), b"*".to_vec());
    match args[2..] {
        [] => {}
        [word, filter, value] if word.eq_ignore_ascii_case(b"filterby") => {
            match &*keyword(filter) {
                b"MODULE" => commands.clear(),
                b"PATTERN" => pattern = value.to_ascii_lowercase(),
                b"ACLCAT" => commands.retain(|listed| {
                    categories(*listed)
                        .iter()
                        .any(|name| name.as_bytes().eq_ignore_ascii_case(value))
                }),
                _ => return Err(Error::SYNTAX),
            }
        }
        _ => return Err(Error::SYNTAX),
    }
    let names = commands.iter().map(|(_, command)| command.name.as_bytes());
    reply_matching(names, &pattern, &mut cx.keys.meter, cx.out)
}

fn getkeys(cx: &mut Call<'_>, args: Args<'_>, with_flags: bool) -> Result {
    let args = &args[2..];
    let command = match resolve(args) {
        Ok(command) | Err(Unresolved::Arity(command)) if command.key_specs().count() == 0 => {
            return Err(Error::fixed("ERR The command has no key arguments"));
        }
        Ok(command) => command,
        Err(Unresolved::Arity(_)) => {
            return Err(Error::fixed("ERR Invalid number of arguments specified for command"));
        }
        Err(_) => return Err(Error::fixed("ERR Invalid command specified")),
    };
    let keys: Vec<_> = command.keys_in(args).collect();
    if keys.is_empty() && !command.name.starts_with("eval") {
        return Err(Error::fixed("ERR Invalid arguments specified for command"));
    }
    cx.out.array(keys.len());
    for (key, access) in keys {
        if with_flags {
            cx.out.array(2);
        }
        cx.out.bulk(key);
        if with_flags {
            write_words(cx.out, access.0);
        }
    }
    Ok(())
}

pub(super) fn help(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let parent = lookup(args[0]).expect("it was resolved");
    cx.out.array(1 + 2 * parent.subcommands.len());
    cx.out.status(format!("{} <subcommand> [<arg> ...]. Subcommands are:", spoken(parent)));
    for child in parent.subcommands {
        cx.out.status(child.own_name().to_ascii_uppercase());
        cx.out.status(format!("    {}", child.summary));
    }
    Ok(())
}

/// The name as people type it.
fn spoken(command: &Command) -> String {
    command.name.replace('|', " ").to_ascii_uppercase()
}

/// A Markdown table of commands for each family.
pub fn reference_page() -> String {
    let mut page = String::new();
    for family in FAMILIES {
        _ = write!(page, "\n### {}\n\n| Command | What it does |\n|---|---|\n", family.title);
        for (_, command) in everything().filter(|(owner, _)| std::ptr::eq(*owner, family)) {
            _ = writeln!(page, "| `{}` | {} |", spoken(command), command.summary);
        }
    }
    page
}
