instructions: 'Route the message.

  money means refund

  invoice means refund

  voucher means refund

  overcharge means refund

  parcel means delivery

  courier means delivery

  doorstep means delivery

  tracking means delivery

  password means account

  login means account

  profile means account

  username means account'
