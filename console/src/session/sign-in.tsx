import {
  Anchor,
  Button,
  Center,
  Divider,
  Group,
  Paper,
  Stack,
  Text,
  TextInput,
  Title,
} from '@mantine/core';
import { useDocumentTitle } from '@mantine/hooks';
import { useEffect, useState, type SubmitEvent } from 'react';
import { Copyable } from '../components/copyable';
import { Notice } from '../components/notice';
import type { SignInFailure, SignInState } from '../contract';
import logo from '../shell/logo.svg';
import { findToken, rememberWantedView, signIn, type CredentialRefusal } from './token';

type Explained = 'token_expired' | 'session_ended' | `sign_in_${SignInFailure | 'done'}`;

const EXPLANATIONS: Record<Explained, [title: string, advice: string]> = {
  token_expired: [
    'Your token has expired',
    'Tokens last a short time. Sign in with a new one to carry on from this page.',
  ],
  session_ended: ['Your session has ended', 'Sign in again to carry on from this page.'],
  sign_in_stale: [
    'That sign-in is no longer valid',
    'It was finished already, took too long, or began in another browser or tab. Start again.',
  ],
  sign_in_denied: [
    'The provider did not let you in',
    'You declined, or it does not allow you here.',
  ],
  sign_in_refused: [
    'The sign-in failed',
    "Try again. If it fails again, the gateway's log says why.",
  ],
  sign_in_no_role: [
    'You have no role here',
    'The provider knows you, but gives you no role in this console. Ask whoever runs this gateway.',
  ],
  sign_in_unavailable: [
    'Signing in is not possible just now',
    'The gateway cannot reach the provider, or its database. Try again shortly.',
  ],
  // This message shows only if the sign-in succeeded and yet the browser has no session.
  sign_in_done: ['Your session was not kept', 'Allow cookies for this address, and sign in again.'],
};

function RefusalNotice({ refusal: { code = '', detail } }: { refusal: CredentialRefusal }) {
  if (!Object.hasOwn(EXPLANATIONS, code)) {
    return (
      detail && (
        <Notice tone="bad" title="That token was not accepted">
          {detail}
        </Notice>
      )
    );
  }
  const [title, advice] = EXPLANATIONS[code as Explained];
  return (
    <Notice tone={code.startsWith('sign_in_') ? 'bad' : 'warning'} title={title}>
      {advice}
    </Notice>
  );
}

function WithProvider({ host, signInUrl }: NonNullable<SignInState['provider']>) {
  return (
    <>
      <Button component="a" href={signInUrl} autoFocus>
        Continue with single sign-on
      </Button>
      <Text size="xs" c="dimmed" ta="center" className="wrapped">
        Through {host}.{' '}
        <Anchor inherit underline="always" href={`${signInUrl}?again`}>
          Use another account
        </Anchor>
      </Text>
      <Divider label="or with a token" />
    </>
  );
}

interface SignInProps {
  refusal?: CredentialRefusal;
  provider?: SignInState['provider'];
  /** Why the gateway could not say whether there is a session. */
  error: Error | null;
}

export function SignIn({ refusal, provider, error: fault }: SignInProps) {
  const [pasted, setPasted] = useState('');
  const [error, setError] = useState<string>();
  useDocumentTitle('Sign in · Ostiary');
  useEffect(rememberWantedView, []);

  function submit(event: SubmitEvent) {
    event.preventDefault();
    const token = findToken(pasted);
    if (token) signIn(token);
    else
      setError(
        'This is not a whole token. One starts with eyJ and has two dots in it. A key starts with ost_.',
      );
  }

  return (
    <Center component="main" mih="100vh" p="md">
      <Paper component="form" onSubmit={submit} w={440} p="xl" shadow="xs">
        <Stack>
          <Group gap="sm">
            <img src={logo} alt="" width={36} height={36} />
            <Title>Sign in to Ostiary</Title>
          </Group>
          {refusal && <RefusalNotice refusal={refusal} />}
          {fault && (
            <Notice tone="warning" title="The gateway cannot say who is signed in">
              {fault.message}
            </Notice>
          )}
          {provider && <WithProvider {...provider} />}
          <Text size="sm">Run this where the gateway runs, and open the link that it prints:</Text>
          <Copyable>ostiary console</Copyable>
          <TextInput
            label="Token"
            description="Or paste that link, or an operator token. It is kept in this tab only."
            type="password"
            autoComplete="off"
            autoFocus={!provider}
            value={pasted}
            error={error}
            onChange={(event) => setPasted(event.target.value)}
          />
          <Button type="submit" variant={provider ? 'default' : undefined}>
            Sign in
          </Button>
        </Stack>
      </Paper>
    </Center>
  );
}
