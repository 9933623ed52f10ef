import { createContext, use } from 'react';
import type { GatewayInfo, Me } from '../api/shared';

export interface Session {
  me: Me;
  isAdmin: boolean;
  gateway: GatewayInfo;
}

export const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  return use(SessionContext)!;
}
