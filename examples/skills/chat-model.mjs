import { z } from 'zod';

/** @typedef {{ url: string, name: string, key?: string }} ChatModel An OpenAI-compatible API. */

const completion = z.object({
  choices: z.array(z.object({ message: z.object({ content: z.string().trim().min(1) }) })),
});

/**
 * The model's answer. Errors are logged, so they quote neither the request nor the reply.
 * @param {ChatModel} model
 * @param {{ role: 'system' | 'user', content: string }[]} messages
 * @param {AbortSignal} signal
 */
export async function complete({ url, name, key }, messages, signal) {
  const endpoint = new URL(url);
  endpoint.pathname = endpoint.pathname.replace(/(\/chat\/completions)?\/*$/, '/chat/completions');
  const response = await fetch(endpoint, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...(key && { authorization: `Bearer ${key}` }) },
    body: JSON.stringify({ model: name, messages }),
    signal,
  }).catch((error) => {
    const reason = error.cause?.code ?? error.cause?.message ?? error.name;
    throw new Error(`EXAMPLES_LLM_URL cannot be reached (${reason}).`);
  });

  const body = await response.json().catch(() => undefined);
  if (!response.ok) throw new Error(`EXAMPLES_LLM_URL answered with HTTP ${response.status}.`);
  const answer = completion.safeParse(body).data?.choices[0]?.message.content;
  if (!answer) throw new Error('EXAMPLES_LLM_URL did not answer with a chat completion.');
  return answer;
}
