import type { SampleCall } from '../api/sample-call';
import { shellWord } from '../contract';

const authorization = (token: string): string => `-H "Authorization: Bearer ${token}"`;

/** A command that reads `url`. `token` is a key, or a variable such as $TOKEN. */
export function curlToRead(url: string, token: string): string {
  return `curl ${shellWord(url)} \\\n  ${authorization(token)}`;
}

/** A command that makes a sample call. */
export function curlToSend(
  publicUrl: string,
  token: string,
  { skillId, parts }: SampleCall,
  messageId: string,
): string {
  const message = { role: 'user', kind: 'message', messageId, parts, metadata: { skillId } };
  const request = { jsonrpc: '2.0', id: 1, method: 'message/send', params: { message } };
  return [
    curlToRead(`${publicUrl}/api/v1/a2a`, token),
    "-H 'Content-Type: application/json'",
    `-d ${shellWord(JSON.stringify(request))}`,
  ].join(' \\\n  ');
}
