import { hash } from 'node:crypto';
import { z } from 'zod';
import { EVENT_TYPES, oneOrMore, type EventType } from '../../contract/schemas/index.js';
import { httpUrl, name, section, text } from './values.js';

export const MAX_WEBHOOKS = 32;

// Standard Webhooks asks for at least 24 bytes, which are 32 characters of base64.
const secret = text.refine(
  (written) =>
    written.startsWith('whsec_') && z.base64().min(32).safeParse(written.slice(6)).success,
  'expected whsec_ and at least 24 bytes in base64. Make one with: echo whsec_$(openssl rand -base64 32)',
);

const eventType = z.enum(EVENT_TYPES, { error: `expected one of ${EVENT_TYPES.join(', ')}` });

const webhook = section({
  name: name.optional().describe('Its name in commands and metrics. Default: made from the URL.'),
  url: httpUrl.describe("The receiver's address."),
  secret: secret.describe('The signing key: `whsec_` and at least 24 bytes in base64.'),
  events: oneOrMore(eventType)
    .refine((types) => types.length > 0, 'expected at least one')
    .describe('The types of event to send.'),
}).transform(({ name, url, secret, events }) => {
  const { href, hostname } = new URL(url);
  const urlDigest = hash('sha256', href);
  return {
    /** Safe to show, as the URL's path and query are not. */
    name: name ?? `${hostname.slice(-100)}-${urlDigest.slice(0, 6)}`,
    url: href,
    urlDigest,
    secret,
    events: EVENT_TYPES.filter((type) => events.includes(type)),
  };
});

export type WebhookConfig = z.output<typeof webhook>;

export const webhooksSchema = z
  .array(webhook, { error: 'expected a list, each item beginning with "- url:"' })
  .max(MAX_WEBHOOKS, `expected at most ${MAX_WEBHOOKS}`)
  .superRefine(
    (webhooks, context) => {
      for (const [at, { name }] of webhooks.entries()) {
        if (webhooks.findIndex((other) => other.name === name) === at) continue;
        const message = 'has the name, or the url, of an earlier webhook; give each its own name';
        context.addIssue({ code: 'custom', path: [at], message });
      }
    },
    { when: ({ issues }) => issues.length === 0 },
  );

export function isSubscribed(file: { webhooks: WebhookConfig[] }, type: EventType): boolean {
  return file.webhooks.some(({ events }) => events.includes(type));
}
