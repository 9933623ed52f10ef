import { Center, Loader } from '@mantine/core';
import { QueryClientProvider, useQuery } from '@tanstack/react-query';
import { createContext, use, useState, type PropsWithChildren } from 'react';
import { mayUse } from '../api/client';
import { createQueryClient, useLive } from '../api/queries';
import { ErrorState } from '../components/states';
import type { GatewayInfo, Me, RouteName } from '../contract';
import { readSignInState } from './provider';
import { SignIn } from './sign-in';
import { useTokenState, type CredentialRefusal } from './token';

export interface Session {
  me: Me;
  isAdmin: boolean;
  /** Whether the operator's role may use a route. What it may not use is not shown. */
  may: (route: RouteName) => boolean;
  gateway: GatewayInfo;
}

const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  return use(SessionContext)!;
}

// How often the session is checked, and so how soon an idle tab notices that its token has expired.
const RECHECK_MS = 15_000;

function Waiting({ error }: { error?: Error | null }) {
  return (
    <Center component="main" mih="100vh">
      {error ? (
        <ErrorState error={error} onRetry={() => location.reload()} />
      ) : (
        <Loader role="status" aria-label="Signing in" />
      )}
    </Center>
  );
}

function WithSession({ children }: PropsWithChildren) {
  const me = useLive('getMe', {}, RECHECK_MS);
  const gateway = useLive('getGateway', {}, RECHECK_MS);
  if (me.data && gateway.data) {
    const { role } = me.data;
    const may = (route: RouteName) => mayUse(role, route);
    const session = { me: me.data, isAdmin: role === 'admin', may, gateway: gateway.data };
    return <SessionContext value={session}>{children}</SessionContext>;
  }
  return <Waiting error={me.error ?? gateway.error} />;
}

function WithoutToken({ refusal, children }: PropsWithChildren<{ refusal?: CredentialRefusal }>) {
  const { data, error, isFetched } = useQuery({
    queryKey: ['sign-in'],
    queryFn: ({ signal }) => readSignInState(signal),
    // While signed out, ask again whenever the window gets the focus: another tab may have signed
    // in.
    enabled: ({ state }) => !state.data?.isSignedIn,
  });
  // After a 401, show the sign-in page even if a session exists. A failed sign-in does not end an
  // existing session.
  const mayGoOn = !refusal || refusal.code?.startsWith('sign_in_');
  if (!isFetched) return <Waiting />;
  if (data?.isSignedIn && mayGoOn) return <WithSession>{children}</WithSession>;
  return <SignIn refusal={refusal} provider={data?.provider} error={error} />;
}

function WithCache({ children }: PropsWithChildren) {
  const [client] = useState(createQueryClient);
  return <QueryClientProvider client={client}>{children}</QueryClientProvider>;
}

/** Sign-in takes the page's place without changing the address, so a shared link survives it. */
export function SessionGate({ children }: PropsWithChildren) {
  const { token, refusal, version } = useTokenState();
  return (
    <WithCache key={version}>
      {token === null ? (
        <WithoutToken refusal={refusal}>{children}</WithoutToken>
      ) : (
        <WithSession>{children}</WithSession>
      )}
    </WithCache>
  );
}
