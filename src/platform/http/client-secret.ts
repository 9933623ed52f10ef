import { parseJsonObject } from '../json/json.js';
import type { SmallRequest } from './client.js';

interface Answer {
  status: number;
  text: string;
}

const errorOf = ({ text }: Answer): unknown => parseJsonObject(text)?.error;

/** A server looks at the grant only once it has accepted the client. */
const mayBeAboutClient = (answer: Answer): boolean =>
  [400, 401, 403].includes(answer.status) && errorOf(answer) !== 'invalid_grant';

/**
 * An OAuth client's secret. A client may be registered to send it only in a Basic header or only in
 * the form, and no metadata says which. So a refusal is tried the other way, and what works is kept.
 */
export class ClientSecret {
  constructor(
    private readonly client: { clientId: string; clientSecret: string },
    private usesBasic = true,
  ) {}

  async post<Reply extends Answer>(
    form: URLSearchParams,
    send: (request: SmallRequest) => Promise<Reply>,
  ): Promise<Reply> {
    const { usesBasic } = this;
    const first = await send(this.request(form, usesBasic));
    if (!mayBeAboutClient(first)) return first;
    const second = await send(this.request(form, !usesBasic));
    if (second.status === 200 || errorOf(second) === 'invalid_grant') this.usesBasic = !usesBasic;
    // Prefer the error that is more specific than invalid_client.
    return !mayBeAboutClient(second) || errorOf(first) === 'invalid_client' ? second : first;
  }

  private request(fields: URLSearchParams, usesBasic: boolean): SmallRequest {
    const { clientId, clientSecret } = this.client;
    const form = new URLSearchParams(fields);
    const headers: Record<string, string> = { 'content-type': 'application/x-www-form-urlencoded' };
    if (usesBasic) {
      // Each half is escaped first (RFC 6749, 2.3.1).
      const pair = [clientId, clientSecret].map(encodeURIComponent).join(':');
      headers.authorization = `Basic ${btoa(pair)}`;
    } else {
      form.set('client_id', clientId);
      form.set('client_secret', clientSecret);
    }
    return { method: 'POST', headers, body: form.toString() };
  }
}
