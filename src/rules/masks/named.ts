// The built-in masks. They use the engine's own regular expressions, which are far quicker than
// RE2 in JavaScript. Three things must stay true of each, because streams depend on them:
// - Every repetition has an upper bound, so a search takes linear time.
// - A match depends on at most 128 characters before it.
// - Text that may yet become a match has no break in it: see `isBreak`.

import type { MaskName } from '../../catalog/file/mask-patterns.js';

/** From `start` up to, but not including, `end`. */
export interface MatchSpan {
  start: number;
  end: number;
}

/** The first match that is found by searching from this place. */
export type Finder = (text: string, from: number) => MatchSpan | undefined;

function search(pattern: RegExp, text: string, from: number): RegExpExecArray | null {
  pattern.lastIndex = from;
  return pattern.exec(text);
}

const anyOf = (patterns: RegExp[]): string => patterns.map(({ source }) => source).join('|');

/** Each network's prefixes, with the lengths of its numbers. */
const CARD_NUMBERS = [
  /4(\d{12}|\d{15}|\d{18})/, // Visa
  /(5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}/, // Mastercard
  /3[47]\d{13}/, // American Express
  /(30[0-59]|3[689]\d)\d{11,16}/, // Diners Club
  /35(2[89]|[3-8]\d)\d{12,15}/, // JCB
  /(6011|64[4-9]\d|65\d\d|62\d\d)\d{12,15}/, // Discover and UnionPay
  /(5018|5020|5038|5893|6304|6759|676[1-3])\d{9,15}/, // Maestro
  /220[0-4]\d{12,15}/, // Mir
  /(508|60\d|8[12]\d)\d{13}/, // RuPay
];
const CARD_NUMBER = new RegExp(`^(${anyOf(CARD_NUMBERS)})$`);
// Full-width digits count too, and so do no-break, thin and full-width spaces and hyphens.
const DIGIT = '[\\d\\uff10-\\uff19]';
const SPACES = ' \\u00a0\\u2007\\u2009\\u202f\\u3000';
const GAP = `[${SPACES}\\u2011\\uff0d-]`;
// Digits after a decimal point are a fraction, which often has sixteen of them.
const DIGIT_GROUPS = new RegExp(
  `(?<!${DIGIT}\\.?)[2-68\\uff12-\\uff16\\uff18]${DIGIT}{3}(?:${DIGIT}{9,15}|` +
    `(?:${GAP}${DIGIT}{3,6}){2,4}(?:${GAP}${DIGIT}{1,2})?|(?:\\.${DIGIT}{4,6}){2,3})(?!${DIGIT})`,
  'g',
);

function hasLuhnDigit(digits: string): boolean {
  let sum = 0;
  for (let place = 0; place < digits.length; place++) {
    const digit = Number(digits[digits.length - 1 - place]);
    const value = place % 2 === 0 ? digit : 2 * digit;
    sum += value > 9 ? value - 9 : value;
  }
  return sum % 10 === 0;
}

const findCard: Finder = (text, from) => {
  for (let match; (match = search(DIGIT_GROUPS, text, from)); from = match.index + 1) {
    // The last groups may be something else, such as the date of expiry.
    for (const groups = match[0].normalize('NFKC').split(/\D/); groups.length > 0; groups.pop()) {
      const digits = groups.join('');
      if (!CARD_NUMBER.test(digits) || !hasLuhnDigit(digits)) continue;
      return { start: match.index, end: match.index + digits.length + groups.length - 1 };
    }
  }
  return undefined;
};

// Latin, Greek and Cyrillic. In scripts that have no spaces, a match would take in the sentence.
const LETTER = 'A-Za-z\\u00c0-\\u052f';
// The search is for the `@`, which is rare, and then looks back for the name.
const EMAIL = new RegExp(
  `(?:@|%40)(?<=([${LETTER}\\d_][${LETTER}\\d_.%+'-]{0,63})(?:@|%40))` +
    `(?:[${LETTER}\\d-]{1,63}\\.){1,8}(?:xn--[a-z\\d-]{2,59}|[${LETTER}]{2,24})`,
  'g',
);
const SCALED_IMAGE = /^@[\d.]+x\.(png|jpe?g|gif|webp|avif|svg)$/;

const findEmail: Finder = (text, from) => {
  for (let match; (match = search(EMAIL, text, from)); from = match.index + 1) {
    if (SCALED_IMAGE.test(match[0])) continue;
    return { start: match.index - match[1]!.length, end: match.index + match[0].length };
  }
  return undefined;
};

/** Tokens that are known by their own form. Each must start at the beginning of a word. */
const TOKENS = [
  /ost_[A-Za-z\d]{20,255}|ost[ar]_[\w.-]{20,16384}[\w-]/, // Ostiary's keys, and its grants' tokens
  // A JWT. Inside a word its header must be short, or each `-eyJ` would begin a long search.
  /(?:(?<![_-])eyJ[\w-]{8,4096}|eyJ[A-Za-z\d]{8,256})(?:\.[\w-]{0,16384}){2}(?:\.[\w-]{1,16384}){0,2}/,
  /(?:AKIA|ASIA|ABIA|ACCA)[A-Z\d]{16}(?![A-Za-z\d])/, // AWS
  /gh[pousr]_[A-Za-z\d]{30,255}|github_pat_\w{30,255}/, // GitHub
  /gl(?:pat|ptt|dt|rt|cbt|oas|soat|ft|imt|agent)-[\w-]{20,255}(?:\.\w{2,16}){0,2}/, // GitLab
  /x(?:ox[abeprs]|app)-\d[A-Za-z\d-]{10,255}/, // Slack
  /hooks\.slack\.com\/(?:services|workflows|triggers)\/[A-Za-z\d/]{30,128}/,
  /discord(?:app)?\.com\/api\/webhooks\/\d{17,20}\/[\w-]{60,80}/,
  /[sr]k_(?:live|test|prod)_[A-Za-z\d]{10,255}|whsec_[A-Za-z\d+/=]{24,255}/, // Stripe
  /sk-(?:proj|svcacct|admin|ant|or)-[\w-]{20,255}|sk-[A-Za-z\d]{32,255}/, // OpenAI, Anthropic
  /AIza[\w-]{35}|GOCSPX-[\w-]{28}|ya29\.[\w.-]{20,2048}/, // Google
  /[\w~.]{3}\dQ~[\w~.-]{31,34}/, // Microsoft Entra
  /(?:hf|r8|gsk|npm)_[A-Za-z\d]{30,64}/, // Hugging Face, Replicate, Groq and npm
  /(?:xai|pplx)-[A-Za-z\d]{40,128}/, // xAI and Perplexity
  /pypi-AgE[\w-]{50,1024}|dckr_pat_[\w-]{20,64}|rubygems_[a-f\d]{48}/,
  /SG\.[\w-]{20,24}\.[\w-]{39,50}|SK[a-f\d]{32}/, // SendGrid and Twilio
  /shp(?:at|ca|pa|ss)_[a-fA-F\d]{32}|sq0(?:atp|csp)-[\w-]{22,43}/, // Shopify and Square
  /do[opr]_v1_[a-f\d]{64}|dapi[a-f\d]{32}/, // DigitalOcean and Databricks
  /hv[sbr]\.[\w-]{24,512}|AGE-SECRET-KEY-1[A-Z\d]{58}/, // Vault and age
  /ATATT3[\w=-]{100,255}|lin_api_[A-Za-z\d]{40}|ntn_[A-Za-z\d]{40,64}/, // Atlassian, Linear, Notion
  /glsa_\w{41}|glc_[A-Za-z\d+/=]{32,512}|sntry[su]_[\w+/=]{60,512}/, // Grafana and Sentry
  /\d{8,10}:AA[\w-]{33}/, // Telegram
];

/** These have no form of their own, and are known by what comes before them. */
const LABELLED = [
  /(?<=[Bb]earer )(?=[\w.~+/-]{0,64}\d)[\w.~+/-]{20,4096}={0,2}/,
  /(?<=[Aa]uthorization["']?: ["']?Basic )[A-Za-z\d+/]{8,1024}={0,2}/,
  /(?<=(?:secret_access_key|SECRET_ACCESS_KEY|[Ss]ecretAccessKey)["' :=]{1,8})[A-Za-z\d+/]{40}/,
  /(?<=AccountKey=|SharedAccessKey=)[A-Za-z\d+/]{40,88}={0,2}/, // Azure
  /(?<=:\/\/[\w.%+-]{0,64}:)[\w.%+!$&*=~^-]{1,128}(?=@)/, // The password in a URL
];

// The last line is optional, so that a key which was cut short is masked too.
const PRIVATE_KEY =
  /-----BEGIN [A-Z\d ]{0,16}PRIVATE KEY(?: BLOCK)?-----(?:[\w\s+/=:,.]|-(?!-)){0,16384}(?:-----END [A-Z\d ]{1,40}-----)?/;

const SECRET = new RegExp(
  `(?<![A-Za-z\\d])(?:${anyOf([...TOKENS, ...LABELLED])})|${PRIVATE_KEY.source}`,
  'g',
);

// Every secret either contains a long word or matches this pattern, so other text needs no search.
const SHORT_SECRET = /eyJ|Basic |-BEGIN |:\/\//;
const LONG_WORD = 16;
const SPACE = 0x20;

/** This check skips most characters, so it is several times quicker than the search for secrets. */
function hasLongWord(text: string, from: number): boolean {
  for (let start = from; start + LONG_WORD <= text.length;) {
    let at = start + LONG_WORD - 1;
    while (at >= start && text.charCodeAt(at) > SPACE) at--;
    if (at < start) return true;
    start = at + 1;
  }
  return false;
}

const findSecret: Finder = (text, from) => {
  const match = (hasLongWord(text, from) || SHORT_SECRET.test(text)) && search(SECRET, text, from);
  return match ? { start: match.index, end: match.index + match[0].length } : undefined;
};

export const NAMED_FINDERS: Record<MaskName, Finder> = {
  card: findCard,
  email: findEmail,
  secret: findSecret,
};

/** No built-in mask matches anything shorter. */
export const SHORTEST_MATCH = 6;

// A space may be inside a card's number, or inside the first or last line of a private key.
const BREAK = new RegExp(
  `(?<!${DIGIT}|[A-Z])[${SPACES}]|(?!${DIGIT}|${GAP})[\\t\\n\\r,;()<>\\u0530-\\uffff]`,
  'y',
);

/** Whether a stream can be cut after this character, because no unfinished match can contain it. */
export const isBreak = (text: string, at: number): boolean => search(BREAK, text, at) !== null;
