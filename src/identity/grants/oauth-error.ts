import { GatewayError } from '../../platform/errors.js';

type OAuthErrorCode =
  | 'invalid_request'
  | 'invalid_client'
  | 'invalid_grant'
  | 'invalid_target'
  | 'unsupported_grant_type'
  | 'unsupported_response_type'
  | 'invalid_redirect_uri'
  | 'invalid_client_metadata';

/** One of OAuth's own errors. A description is ASCII without quotes, and never repeats the input. */
export class OAuthError extends GatewayError {
  declare readonly code: OAuthErrorCode;

  constructor(code: OAuthErrorCode, description: string) {
    super('invalidRequest', description, { code });
  }
}
