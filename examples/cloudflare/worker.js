// A Cloudflare Email Worker that posts each mail to the bot.
// Put in your bot's address, and give the Worker the bot's EMAIL_INBOUND_TOKEN as a secret.
export default {
  async email(message, env) {
    const response = await fetch("https://bot.example.com/email/inbound", {
      method: "POST",
      headers: { Authorization: `Bearer ${env.EMAIL_INBOUND_TOKEN}` },
      body: await new Response(message.raw).arrayBuffer(),
    });
    if (response.status === 413) message.setReject("This mail is too large.");
    else if (!response.ok) throw new Error(`Sayso answered ${response.status}`); // Do not acknowledge it.
  },
};
