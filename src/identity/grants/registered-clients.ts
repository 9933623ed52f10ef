// Dynamic client registration (RFC 7591) that stores nothing, so no flood can fill or exhaust it.
//
// A client's id is its whole registration: client_<name>.<nonce>.<a tag for each redirect URI>.<tag>
// A tag is a truncated HMAC. Tags keep the id short enough for the ledger, where it names the app.

import { Injectable } from '@nestjs/common';
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import type { JsonObject } from '../../platform/json/json.js';
import {
  clientMetadata,
  comparableRedirect,
  isSafeRedirect,
  type Client,
} from './client-metadata.js';
import { OAuthError } from './oauth-error.js';
import { Ciphers } from './ciphers.js';

const PREFIX = 'client_';
const UNNAMED = 'Unnamed app';
const MAX_ENCODED_NAME_LENGTH = 180;
// 72 bits. Only the gateway can test a guess, so each one takes a request.
const TAG_LENGTH = 12;
const ID = /^(client_([\w~-]+)\.[\w-]+)\.([\w-]+)\.([\w-]{12})$/;

/** Percent-encoding with ~ for % and _ for a space, so that the id needs no escaping anywhere. */
function encodeName(name: string): string {
  let encoded = '';
  for (const character of name) {
    const bytes = Buffer.from(character).toString('hex').replace(/../g, '~$&');
    const next = /[A-Za-z0-9 -]/.test(character) ? character.replace(' ', '_') : bytes;
    if (encoded.length + next.length > MAX_ENCODED_NAME_LENGTH) break;
    encoded += next;
  }
  return encoded;
}

const decodeName = (encoded: string): string =>
  decodeURIComponent(encoded.replaceAll('_', ' ').replaceAll('~', '%'));

@Injectable()
export class RegisteredClients {
  private readonly key: Buffer;

  constructor(ciphers: Ciphers) {
    this.key = ciphers.keyFor('client id');
  }

  /** Every client is public: RFC 7591 lets the reply replace the settings that were asked for. */
  register(request: unknown): JsonObject {
    const { data, error } = clientMetadata.safeParse(request);
    if (error) {
      const { path, message } = error.issues[0]!;
      const code = path[0] === 'redirect_uris' ? 'invalid_redirect_uri' : 'invalid_client_metadata';
      throw new OAuthError(code, message);
    }
    if (!data.redirect_uris.every(isSafeRedirect)) {
      const expected = "https, http on loopback, or an app's own scheme, with no fragment or user";
      throw new OAuthError('invalid_redirect_uri', `each redirect URI must use ${expected}`);
    }
    const name = encodeName(data.client_name || UNNAMED);
    const head = `${PREFIX}${name}.${randomBytes(6).toString('base64url')}`;
    const tags = new Set(data.redirect_uris.map((uri) => this.redirectTag(head, uri)));
    const redirectTags = [...tags].join('');
    return {
      client_id: `${head}.${redirectTags}.${this.tag('id', head, redirectTags)}`,
      client_id_issued_at: Math.floor(Date.now() / 1000),
      client_name: decodeName(name),
      redirect_uris: data.redirect_uris,
      token_endpoint_auth_method: 'none',
      grant_types: ['authorization_code', 'refresh_token'],
      response_types: ['code'],
    };
  }

  find(id: string): Client | undefined {
    const [, head, name = '', redirectTags = '', tag = ''] = ID.exec(id) ?? [];
    if (!head || !isSame(tag, this.tag('id', head, redirectTags))) return undefined;
    const tags = redirectTags.match(new RegExp(`.{${TAG_LENGTH}}`, 'g')) ?? [];
    return {
      id,
      name: decodeName(name),
      mayRedirectTo: (uri) => tags.some((each) => isSame(each, this.redirectTag(head, uri))),
    };
  }

  private redirectTag(head: string, uri: string): string {
    return this.tag('redirect', head, comparableRedirect(uri));
  }

  private tag(...fields: string[]): string {
    const hmac = createHmac('sha256', this.key).update(JSON.stringify(fields));
    return hmac.digest('base64url').slice(0, TAG_LENGTH);
  }
}

function isSame(tag: string, expected: string): boolean {
  return timingSafeEqual(Buffer.from(tag), Buffer.from(expected));
}
