import { Controller, Get, Header } from '@nestjs/common';
import { Public } from '../../platform/http/routes.js';
import type { JsonObject } from '../../platform/json/json.js';
import { CallerJwts } from './caller-jwts.js';

/**
 * Publishes the public key that verifies `{caller.jwt}`. It is served even if no skill uses it yet,
 * because a service may need it during `ostiary sync`, before the gateway loads that service.
 */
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
