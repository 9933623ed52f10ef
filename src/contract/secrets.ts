// Recognises API keys and bearer tokens in text, to keep them out of URLs and stored records.

const SECRET = new RegExp(
  [
    /ost_[0-9A-Za-z]{40}[0-9a-f]{8}/,
    // A key, even an incomplete one, once it is long enough to give much of the secret away.
    /\bost_[0-9A-Za-z]{20,}/,
    // A grant's access or refresh token.
    /\bost[ar]_eyJ[\w.-]{20,}/,
    // A JWT.
    /(?<![\w-])eyJ[\w-]{10,}\.[\w-]+(\.[\w-]*)*/,
    // An opaque token can be recognised only by the word before it.
    /\b[Bb]earer (?=\S*\d)[\w.~+/=-]{20,}/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'g',
);

export const SECRET_REFUSAL = 'That holds an API key or a token, so it was not sent.';

export const holdsSecret = (text: string): boolean => text.search(SECRET) >= 0;

export const maskSecrets = (text: string): string => text.replace(SECRET, '[secret]');
