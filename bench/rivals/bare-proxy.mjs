// The least that a Node proxy can do: no token, quota or storage.
import { createServer } from 'node:http';
import { Pool } from 'undici';

const { origin, pathname: path } = new URL(process.env.SKILL_URL);
const pool = new Pool(origin);
const headers = { 'content-type': 'application/json' };

createServer((request, response) => {
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk));
  request.on('end', async () => {
    const reply = await pool.request({
      path,
      method: 'POST',
      headers,
      body: Buffer.concat(chunks),
    });
    const body = await reply.body.bytes();
    response.writeHead(reply.statusCode, { ...headers, 'content-length': body.length });
    response.end(body);
  });
}).listen(Number(process.env.PORT), '127.0.0.1');
