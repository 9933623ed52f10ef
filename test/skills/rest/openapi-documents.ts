// Builds OpenAPI documents, serves them, and imports them as skills.

import { buffer } from 'node:stream/consumers';
import { withoutFixedParameters } from '../../../src/catalog/file/rest-request.js';
import { describeOpenApi } from '../../../src/upstreams/openapi/describe.js';
import { UpstreamSkill } from '../../../src/upstreams/upstream-skill.js';
import { listen } from '../../support/servers.js';
import { call, data, forThisTest, skillAt } from '../harness.js';

/** Serves `files` by path, answers anything under /base with 204, and records its requests. */
export async function serve(files = {}) {
  const requests = [];
  const server = await listen(async (request, response) => {
    const { method, url, headers } = request;
    requests.push({ method, url, headers, body: await buffer(request) });
    const file = files[url];
    if (typeof file === 'function') file(response);
    else if (file) response.end(typeof file === 'string' ? file : JSON.stringify(file));
    else response.writeHead(url.startsWith('/base') ? 204 : 404).end();
  });
  return { ...forThisTest(server), requests };
}

export const read = (openapi, settings?) =>
  describeOpenApi({ openapi, url: openapi, headers: {}, timeout: 20_000, ...settings });

export const documentOf = (operation, { path = '/x', method = 'post', ...root } = {}) => ({
  ...(root.swagger ? {} : { openapi: '3.0.3' }),
  paths: { [path]: { [method]: operation } },
  ...root,
});

export async function described(document, settings?, files?) {
  const server = await serve({ '/openapi.json': document, ...files });
  return { server, ...(await read(`${server.url}/openapi.json`, settings)) };
}

/**
 * The document's one operation as a skill, with its service's `headers` and its `own`.
 * `send` gives the request that the service gets.
 */
export async function imported(document, { headers = {}, own = {}, query = '', files = {} } = {}) {
  const { server, definitions, leftOut } = await described(document, { headers }, files);
  expect(leftOut).toEqual([]);
  const { upstream, config } = skillAt(`${server.url}/base${query}`, { protocol: 'rest', headers });
  const whole = {
    ...config,
    ...definitions[0],
    isSchemaImported: true,
    headers: { ...headers, ...own },
  };
  const skill = new UpstreamSkill(upstream, { ...whole, ...withoutFixedParameters(whole) }, 1000);
  const check = (fields) => skill.checkInput(data(fields), 'acme');
  async function send(fields) {
    check(fields);
    expect(await call(skill, data(fields))).toMatchObject({ outcome: 'completed' });
    return server.requests.at(-1);
  }
  return { skill, server, check, send, config: skill.config, schema: skill.config.inputSchema };
}

export const taking = (type, schema, encoding?) => ({
  requestBody: { required: true, content: { [type]: { schema, encoding } } },
});
export const json = (schema) => taking('application/json', schema);
export const ref = (name) => ({ $ref: `#/components/schemas/${name}` });
