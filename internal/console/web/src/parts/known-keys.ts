// The arguments, policy keys and properties that forms offer.
import type { Known } from "../ui/fields-editor";

function known(key: string, title: string, type: Known["type"], help: string, choices?: string[]): Known {
  return { key, title, type, help, choices };
}

/** A policy's key is the argument's name without "x-". */
const queueRules = [
  known("message-ttl", "Message TTL", "number", "Milliseconds that a message may wait before it expires."),
  known("expires", "Auto expire", "number", "Milliseconds that the queue may go unused before it is deleted."),
  known("max-length", "Max length", "number", "The most ready messages."),
  known("max-length-bytes", "Max bytes", "number", "The most bytes in the bodies of ready messages."),
];

const queueBehaviour = [
  known("overflow", "Overflow", "text", "What a full queue does: drop its oldest message, or refuse the new one.", [
    "drop-head",
    "reject-publish",
    "reject-publish-dlx",
  ]),
  known(
    "dead-letter-exchange",
    "Dead-letter exchange",
    "text",
    "Gets rejected, expired and dropped messages. Empty means the default exchange.",
  ),
  known("dead-letter-routing-key", "Dead-letter key", "text", "Replaces the routing key of a dead letter."),
  known("consumer-timeout", "Consumer timeout", "number", "Milliseconds that a delivery may go unacknowledged."),
];

const alternateExchange = known("alternate-exchange", "Alternate exchange", "text", "Gets what matches no binding.");

export const queueArguments = [
  ...[...queueRules, ...queueBehaviour].map((rule) => ({ ...rule, key: `x-${rule.key}` })),
  known("x-delivery-limit", "Delivery limit", "number", "Redeliveries before a message is dropped or dead-lettered."),
  known("x-max-priority", "Max priority", "number", "The highest priority, up to 255. For classic queues."),
  known("x-single-active-consumer", "Single active consumer", "boolean", "Deliver to one consumer at a time."),
  known("x-retry-delay", "Retry delay", "number", "Milliseconds before a requeued message is delivered again."),
  known("x-retry-max-delay", "Max retry delay", "number", "Milliseconds up to which the retry delay grows."),
  known("x-message-deduplication", "Deduplicate", "boolean", "Drop a message whose x-deduplication-header is queued."),
];

export const exchangeArguments = [
  alternateExchange,
  known("x-delayed-type", "Delayed type", "text", "How an x-delayed-message exchange routes.", [
    "direct",
    "fanout",
    "topic",
    "headers",
  ]),
  known("hash-header", "Hash header", "text", "The header that an x-consistent-hash exchange hashes."),
  known("x-cache-size", "Cache size", "number", "How many ids an x-message-deduplication exchange remembers."),
];

export const bindingArguments = [
  known("x-match", "Match", "text", "For a headers exchange: whether all of the other arguments must match, or any.", [
    "all",
    "any",
    "all-with-x",
    "any-with-x",
  ]),
];

const deliveryLimit = known(
  "delivery-limit",
  "Delivery limit",
  "number",
  "A policy with this key matches only quorum queues.",
);

const federation = [
  known("federation-upstream", "Upstream", "text", "Federates with the upstream of this name."),
  known("federation-upstream-set", "Upstream set", "text", "Federates with each upstream of a set.", ["all"]),
];

export const policyKeys = [...queueRules, ...queueBehaviour, deliveryLimit, alternateExchange, ...federation];
export const operatorPolicyKeys = [...queueRules, deliveryLimit];

export const messageProperties = [
  known("content_type", "Content type", "text", "The body's media type.", ["application/json", "text/plain"]),
  known("message_id", "Message id", "text", "The application's name for this message."),
  known("correlation_id", "Correlation id", "text", "Ties a reply to its request."),
  known("reply_to", "Reply to", "text", "The queue for replies."),
  known("priority", "Priority", "number", "From 0 to 255."),
  known("expiration", "Expiration", "text", "Milliseconds that the message may wait in a queue."),
  known("type", "Type", "text", "The application's name for this kind of message."),
];
