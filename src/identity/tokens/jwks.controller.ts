import { Controller, Get, Header } from '@nestjs/common';
import { Public } from '../../platform/http/routes.js';
import type { JsonObject } from '../../platform/json/json.js';
import { CallerJwts } from './caller-jwts.js';

/** Publishes the key of `{caller.jwt}`, even before a service uses it, because `sync` comes first. */
@Controller('/.well-known/jwks.json')
export class JwksController {
  constructor(private readonly jwts: CallerJwts) {}

  @Public()
  @Get()
  @Header('cache-control', 'max-age=60')
  keySet(): JsonObject {
    return { keys: [this.jwts.key.publicJwk] };
  }
}
