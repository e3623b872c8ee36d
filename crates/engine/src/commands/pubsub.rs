//! Publishing and subscribing. Messages are not stored, but they do wait at the gate.

use super::introspection::help;
use super::keys::reply_matching;
use super::prelude::*;
use super::spec::Channels;
use crate::host::Topic;
use crate::limits::MAX_PATTERNS;

const PUBSUB: Flags = Flags::PUBSUB;
const SUBSCRIBES: &[Flags] = &[PUBSUB, NO_SCRIPT, Flags::WHILE_SUBSCRIBED];

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "pubsub", category: Some("pubsub"), title: "Pub/sub", commands: &[
    command("publish", 3, |cx, args| publish(cx, args, Topic::Channel)).flags(&[PUBSUB, FAST, COSTLY]).channels(Channels::First)
        .summary("Sends a message to a channel."),
    command("subscribe", -2, |cx, args| subscribe(cx, args, Topic::Channel)).flags(SUBSCRIBES).channels(Channels::All)
        .summary("Listens to channels."),
    command("unsubscribe", -1, |cx, args| unsubscribe(cx, args, Topic::Channel)).flags(SUBSCRIBES)
        .summary("Stops listening to channels."),
    command("psubscribe", -2, |cx, args| subscribe(cx, args, Topic::Pattern)).flags(SUBSCRIBES).channels(Channels::Patterns)
        .summary("Listens to channels that match patterns."),
    command("punsubscribe", -1, |cx, args| unsubscribe(cx, args, Topic::Pattern)).flags(SUBSCRIBES)
        .summary("Stops listening to patterns."),
    command("spublish", 3, |cx, args| publish(cx, args, Topic::Shard)).flags(&[PUBSUB, FAST, COSTLY]).channels(Channels::First)
        .summary("Sends a message to a shard channel."),
    command("ssubscribe", -2, |cx, args| subscribe(cx, args, Topic::Shard)).flags(SUBSCRIBES).channels(Channels::All)
        .summary("Listens to shard channels."),
    command("sunsubscribe", -1, |cx, args| unsubscribe(cx, args, Topic::Shard)).flags(SUBSCRIBES)
        .summary("Stops listening to shard channels."),
    container("pubsub", &[
        command("pubsub|channels", -2, |cx, args| channels(cx, args, Topic::Channel)).flags(&[PUBSUB, COSTLY])
            .summary("Lists the channels that have subscribers."),
        command("pubsub|numsub", -2, |cx, args| count_subscribers(cx, args, Topic::Channel)).flags(&[PUBSUB])
            .summary("Counts the subscribers of channels."),
        command("pubsub|numpat", 2, numpat).flags(&[PUBSUB])
            .summary("Counts the patterns."),
        command("pubsub|shardchannels", -2, |cx, args| channels(cx, args, Topic::Shard)).flags(&[PUBSUB, COSTLY])
            .summary("Lists the shard channels that have subscribers."),
        command("pubsub|shardnumsub", -2, |cx, args| count_subscribers(cx, args, Topic::Shard)).flags(&[PUBSUB])
            .summary("Counts the subscribers of shard channels."),
        command("pubsub|help", 2, help).flags(&[COSTLY])
            .summary("Lists the subcommands."),
    ]).summary("Inspects subscriptions."),
]};

fn publish(cx: &mut Call<'_>, args: Args<'_>, topic: Topic) -> Result {
    cx.out.count(cx.host.publish(cx.keys, topic, args[1], args[2]));
    Ok(())
}

fn subscribe(cx: &mut Call<'_>, args: Args<'_>, topic: Topic) -> Result {
    if topic == Topic::Pattern && cx.host.pubsub.of(topic).len() + args.len() - 1 > MAX_PATTERNS {
        return Err(Error::new(format!("ERR there cannot be over {MAX_PATTERNS} patterns in all")));
    }
    Error::check_names(cx.session().subscriptions.count(topic) + args.len() - 1)?;
    for name in &args[1..] {
        cx.host.subscribe(cx.client, topic, name);
        confirm(cx, topic, "subscribe", Some(name));
    }
    cx.host.refresh_listeners(cx.keys);
    Ok(())
}

fn unsubscribe(cx: &mut Call<'_>, args: Args<'_>, topic: Topic) -> Result {
    let all = if args.len() == 1 { cx.session().subscriptions.names(topic) } else { Vec::new() };
    if args.len() == 1 && all.is_empty() {
        confirm(cx, topic, "unsubscribe", None);
    }
    for name in all.iter().map(|name| &**name).chain(args[1..].iter().copied()) {
        cx.host.unsubscribe(cx.client, topic, name);
        confirm(cx, topic, "unsubscribe", Some(name));
    }
    cx.host.refresh_listeners(cx.keys);
    Ok(())
}

fn confirm(cx: &mut Call<'_>, topic: Topic, verb: &str, name: Option<&[u8]>) {
    let own = &cx.host.sessions[cx.client].subscriptions;
    cx.keys.meter.charge(4 * work::ELEMENT);
    cx.out.push(3);
    cx.out.bulk([topic.prefix(), verb].concat());
    cx.out.bulk_or_null(name);
    cx.out.count(match topic {
        Topic::Shard => own.count(topic),
        _ => own.count(Topic::Channel) + own.count(Topic::Pattern),
    });
}

fn channels(cx: &mut Call<'_>, args: Args<'_>, topic: Topic) -> Result {
    if args.len() > 3 {
        let advice = "'. Try PUBSUB HELP.";
        return Err(Error::quoting(
            "ERR unknown subcommand or wrong number of arguments for '",
            args[1],
            advice,
        ));
    }
    let names = cx.host.pubsub.of(topic).keys().map(|name| &**name);
    reply_matching(names, args.get(2).unwrap_or(&&b"*"[..]), &mut cx.keys.meter, cx.out)
}

fn count_subscribers(cx: &mut Call<'_>, args: Args<'_>, topic: Topic) -> Result {
    cx.out.array(2 * (args.len() - 2));
    for name in &args[2..] {
        cx.out.bulk(name);
        cx.out.count(cx.host.pubsub.of(topic).get(*name).map_or(0, |clients| clients.len()));
    }
    Ok(())
}

fn numpat(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.out.count(cx.host.pubsub.of(Topic::Pattern).len());
    Ok(())
}
