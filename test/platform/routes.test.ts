// What a route gets from its declaration, and how its errors are answered, over real listeners.
import 'reflect-metadata';
import { Controller, Get, NotFoundException, Param, Post, Req } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { ErrorTranslator } from '../../src/api/errors.js';
import { DefaultErrorFilter } from '../../src/api/problems.js';
import { Environment } from '../../src/platform/environment.js';
import { GatewayError, temporarilyUnavailable } from '../../src/platform/errors.js';
import { Public, Served } from '../../src/platform/http/routes.js';
import { Listeners } from '../../src/server/listeners.js';
import { addRequestHooks } from '../../src/server/request-hooks.js';
import { freePort } from '../support/servers.js';

const ERRORS = {
  unexpected: new Error('a secret'),
  wordless: new GatewayError('rateLimited'),
  outage: temporarilyUnavailable('storage is unavailable'),
  missing: new NotFoundException('No such file.'),
};

const describeBody = ({ rawBody }) =>
  String(rawBody?.bytes?.length ?? rawBody?.problem ?? 'unread');

@Controller()
class Routes {
  @Post('api/undeclared')
  undeclared(@Req() request) {
    return describeBody(request);
  }

  @Public({ body: 'small' })
  @Post('small')
  small(@Req() request) {
    return describeBody(request);
  }

  @Served({ listener: 'both', body: 'large' })
  @Post('large')
  large(@Req() request) {
    return describeBody(request);
  }

  @Public()
  @Get('throw/:name')
  fail(@Param('name') name) {
    throw ERRORS[name];
  }
}

const listeners = new Listeners();
let app, ports;

beforeAll(async () => {
  const translator = new ErrorTranslator({ error() {} }, { countError() {} });
  const module = await Test.createTestingModule({
    controllers: [Routes],
    providers: [
      { provide: ErrorTranslator, useValue: translator },
      { provide: APP_FILTER, useClass: DefaultErrorFilter },
    ],
  }).compile();
  app = module.createNestApplication(new FastifyAdapter(), { bodyParser: false });
  const fastify = app.getHttpAdapter().getInstance();
  const catalog = { current: { limits: { requestBytes: 100_000 } } };
  addRequestHooks(fastify, catalog, { knownAccess() {} }, listeners);
  await app.init();
  await fastify.ready();
  ports = { public: String(await freePort()), admin: String(await freePort()) };
  const env = new Environment({ PORT: ports.public, OSTIARY_ADMIN_PORT: ports.admin });
  await listeners.open((request, response) => fastify.routing(request, response), env);
});

afterAll(() => {
  listeners.close();
  return app.close();
});

test.each([
  ['api/undeclared', 'public', 10, 'no_such_route'],
  ['api/undeclared', 'admin', 10, /^unread$/],
  ['small', 'admin', 10, 'no_such_route'],
  ['small', 'public', 65_536, /^65536$/],
  ['small', 'public', 65_537, 'over 65536 bytes'],
  ['large', 'admin', 100_000, /^100000$/],
  ['large', 'public', 100_001, 'over 100000 bytes'],
])('/%s on the %s listener, given %i bytes', async (path, listener, bytes, expected) => {
  const options = { method: 'POST', body: 'x'.repeat(bytes) };
  const reply = await fetch(`http://127.0.0.1:${ports[listener]}/${path}`, options);
  expect(await reply.text()).toMatch(expected);
});

test.each([
  ['unexpected', 500, "The request failed. The gateway's log says where.", null],
  ['wordless', 429, 'Too Many Requests', null],
  ['outage', 503, 'storage is unavailable', '2'],
  ['missing', 404, 'No such file.', null],
])('the problem for an error that is %s has a detail', async (name, status, detail, retryAfter) => {
  const reply = await fetch(`http://127.0.0.1:${ports.public}/throw/${name}`);
  expect([reply.status, reply.headers.get('retry-after')]).toEqual([status, retryAfter]);
  expect(await reply.json()).toMatchObject({ status, detail });
});
