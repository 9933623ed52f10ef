// Model-written samples. Secrets are put together here, so that no scanner takes this file for a leak.
import { newKey } from '../../src/identity/keys/key-format.js';

const filler = (length, alphabet = 'aB3dE6gH9jK2mN5pQ8') =>
  alphabet.repeat(length).slice(0, length);
const encoded = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
const armor = (word) => `-----${word} RSA ${'PRIVATE'} KEY-----`;

export const CARD = '4111111111111111';
export const EMAIL = 'ada.lovelace@example.com';

export const CARDS = [
  CARD,
  '4111 1111 1111 1111',
  '4111-1111-1111-1111',
  '4111.1111.1111.1111',
  '5555\u00a05555\u00a05555\u00a04444',
  '4111\u202f1111\u20091111\u20071111',
  '4111\u20111111\u20111111\u20111111',
  '４１１１１１１１１１１１１１１１',
  '４１１１\u3000１１１１－１１１１ １１１１',
  '2223003122003222',
  '3782 822463 10005',
  '3056 930902 5904',
  '6011111111111117',
  '3566002020360505',
  '4222222222222',
  '6205 5000 0000 0000 004',
];

export const EMAILS = [
  EMAIL,
  "o'brien+news@mail.example.co.uk",
  'jürgen@bücher.example',
  'a%40b.org',
];

export const SECRETS = [
  newKey(),
  'osta_' +
    [encoded({ alg: 'dir', enc: 'A256GCM' }), '', filler(16), filler(700), filler(22)].join('.'),
  'AK' + 'IA' + filler(16, 'Q7X2'),
  'gh' + 'p_' + filler(36),
  'github_' + 'pat_' + filler(22) + '_' + filler(59),
  'xo' + 'xb-1234567890-' + filler(24),
  'sk_' + 'live_' + filler(24),
  'sk-' + 'ant-api03-' + filler(95),
  'sk-' + filler(48),
  'AI' + 'za' + filler(35),
  'gl' + 'pat-' + filler(20),
  [encoded({ alg: 'HS256' }), encoded({ sub: filler(600) }), filler(43)].join('.'),
  [armor('BEGIN'), ...Array(25).fill(filler(64)), armor('END')].join('\n'),
];

/** Secrets that are known only by the text before them. */
export const LABELLED = [
  ['Authorization: Bearer ', filler(40), ''],
  ['aws_secret_' + 'access_key = ', filler(40), ''],
  ['postgres://app:', filler(12), '@localhost/app'],
];
