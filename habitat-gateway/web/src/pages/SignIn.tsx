import { useState } from "preact/hooks";
import { signInWith } from "../session";
import { Dialog, Field, Form, Problem } from "../ui/forms";

export function SignIn({ problem }: { problem: string | undefined }) {
  const [token, setToken] = useState("");
  return (
    <main class="sign-in card stack">
      <h1 class="brand">
        <img src="/web/icon.svg" alt="" />
        Sign in to Habitat
      </h1>
      <Problem text={problem} />
      <p>Run this in your project's folder. It opens the console, signed in for 12 hours.</p>
      <pre class="output">anima console</pre>
      <details>
        <summary>Use a token instead</summary>
        <Form submit="Sign in" isPrompt onSubmit={() => signInWith(token.trim())}>
          <Field
            label="Token"
            hint="From `anima token create --name console --subject-id 1`. It is kept in this tab only."
            value={token}
            onInput={setToken}
            isSecret
            isRequired
          />
        </Form>
      </details>
    </main>
  );
}

/** Covers a page whose token has ended while a form held unsaved text. */
export function SignInAgain({ problem }: { problem: string | undefined }) {
  const [link, setLink] = useState("");
  return (
    <Dialog title="Sign in again">
      <Problem text={problem} />
      <Form submit="Sign in" isPrompt onSubmit={() => signInWith(link.trim())}>
        <p>What you have typed is still in this tab.</p>
        <Field
          label="Link or token"
          hint="`anima console --no-open` prints a link."
          value={link}
          onInput={setLink}
          isSecret
          isRequired
          hasFocus
        />
      </Form>
    </Dialog>
  );
}
